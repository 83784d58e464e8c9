// Package chart renders the components of a self-contained HTML page: text, tables,
// charts, images and audio players. The page needs no scripts, and loads no external resources.
//
// It avoids html/template, which would slow the startup of every command.
package chart

import (
	"cmp"
	_ "embed" // for the style sheet
	"fmt"
	"html"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// HTML is trusted markup that this package produced. A string, or any other value, that
// is passed to a function of this package is escaped.
type HTML struct{ markup string }

// String returns the markup.
func (h HTML) String() string { return h.markup }

// formatHTML is Sprintf, with every argument escaped unless it is HTML or a number.
func formatHTML(format string, args ...any) HTML {
	escaped := make([]any, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case HTML, int, float64:
			escaped[i] = arg
		case []HTML:
			escaped[i] = Join(arg...)
		default:
			escaped[i] = html.EscapeString(strings.ToValidUTF8(fmt.Sprint(arg), "\uFFFD"))
		}
	}
	return HTML{fmt.Sprintf(format, escaped...)}
}

// formatEach applies formatHTML to each item, and concatenates the results.
func formatEach[T any](format string, items []T) HTML {
	parts := make([]HTML, len(items))
	for i, item := range items {
		parts[i] = formatHTML(format, item)
	}
	return Join(parts...)
}

// Join concatenates parts.
func Join(parts ...HTML) HTML {
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = part.markup
	}
	return HTML{strings.Join(texts, "")}
}

//go:embed style.css
var styleSheet string

// RenderPage returns the complete document for command, with a title such as a file name.
func RenderPage(command, title string, parts ...HTML) []byte {
	return []byte(renderPreamble(command) + formatHTML(`
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'; script-src '`+playerScriptHash+`'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%[2]s - %[1]s</title><link rel="icon" href="data:,">
<style>%[3]s</style></head>
<body><header><p>%[1]s</p><h1>%[2]s</h1></header>
<main>%[4]s</main></body></html>`, command, title, HTML{styleSheet}, parts).markup)
}

func renderPreamble(command string) string {
	return formatHTML(`<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><meta name="generator" content="%s">`, command).markup
}

// IsPage reports whether the file at path is a page generated for command, or for any bss command if that is empty.
func IsPage(path, command string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }() // read-only
	expected := strings.TrimSuffix(renderPreamble(cmp.Or(command, "bss ")), `">`)
	prefix := make([]byte, len(expected))
	_, err = io.ReadFull(f, prefix)
	return err == nil && string(prefix) == expected
}

// RenderSection returns parts under a heading.
func RenderSection(title string, parts ...HTML) HTML {
	return formatHTML("<section><h2>%s</h2>%s</section>\n", title, parts)
}

// RenderParagraph returns a paragraph, formatted as by Sprintf.
func RenderParagraph(format string, args ...any) HTML {
	return formatHTML("<p>%s</p>", fmt.Sprintf(format, args...))
}

// RenderCommand returns a shell command line as preformatted text.
func RenderCommand(line string) HTML { return formatHTML("<pre>%s</pre>", line) }

// RenderList returns a section that lists items, or empty markup if there are none.
func RenderList(title string, items []string) HTML {
	if len(items) == 0 {
		return HTML{}
	}
	return RenderSection(title, formatHTML("<ul>%s</ul>", formatEach("<li>%s</li>", items)))
}

// Severity is the CSS class of a status indicator. Each has an icon as well as a color.
type Severity string

// The severities.
const (
	SeverityOK      Severity = "good"
	SeverityWarning Severity = "unsure"
	SeverityError   Severity = "bad"
)

// RenderBadge returns a short status label.
func RenderBadge(severity Severity, text string) HTML {
	return formatHTML(`<span class="badge %s">%s</span>`, severity, text)
}

// RenderBanner returns the headline result of a report, and the reasons for it.
func RenderBanner(severity Severity, headline string, reasons ...string) HTML {
	return formatHTML(`<div class="banner %s"><h2>%s</h2>%s</div>`, severity, RenderBadge(severity, headline), formatEach("<p>%s</p>", reasons))
}

// RenderLink returns a link to the file at path, which is relative to the page's directory.
func RenderLink(text, path string) HTML {
	parts := strings.Split(filepath.ToSlash(path), "/")
	for i, part := range parts {
		parts[i] = url.PathEscape(part)
	}
	return formatHTML(`<a href="./%s">%s</a>`, strings.Join(parts, "/"), text)
}

// RenderNavigation wraps a link to another page in a nav element.
func RenderNavigation(link HTML) HTML { return formatHTML("<nav>%s</nav>", link) }

// RenderAnchorLink returns a link to the card with the given id.
func RenderAnchorLink(text, id string) HTML { return formatHTML(`<a href="#%s">%s</a>`, id, text) }

// RenderCard groups the chart rows of one signal under its name, a caption and an optional audio player.
func RenderCard(id, name, caption string, player HTML, rows ...HTML) HTML {
	return formatHTML("<article id=\"%s\">%s%s</article>\n", id, RenderCardHeader(name, caption, player), rows)
}

// RenderOpeningCard returns a card that shows summary, and also details once it is selected.
func RenderOpeningCard(id string, summary, details HTML) HTML {
	return formatHTML("<article id=\"%s\"><details><summary>%s</summary>%s</details></article>\n", id, summary, details)
}

// RenderCardHeader returns the name of a signal in a card, with a caption and an optional audio player.
func RenderCardHeader(name, caption string, player HTML) HTML {
	return formatHTML(`<div class="head"><h3>%s</h3><p>%s</p>%s</div>`, name, caption, player)
}

// RenderGrid lays out small cards in a grid.
func RenderGrid(cards ...HTML) HTML { return formatHTML(`<div class="tiles">%s</div>`, cards) }

// RenderRow lays out charts horizontally, wrapping at the window width.
func RenderRow(charts ...HTML) HTML { return formatHTML(`<div class="row">%s</div>`, charts) }

// RenderTable returns a table that scrolls on overflow. A cell is HTML or text.
func RenderTable(header []any, rows [][]any) HTML {
	lines := make([]HTML, len(rows))
	for i, row := range rows {
		lines[i] = formatEach("<td>%v</td>", row)
	}
	return renderTableRows("", header, lines)
}

// RenderResponsiveTable returns a table whose first column holds names, which wrap. In a narrow window
// each row is stacked on several lines, so that nothing overflows the viewport.
func RenderResponsiveTable(header []string, rows [][]any) HTML {
	lines := make([]HTML, len(rows))
	for i, row := range rows {
		cells := make([]HTML, len(row))
		for k, cell := range row {
			cells[k] = formatHTML(`<td data-label="%s">%v</td>`, header[k], cell)
		}
		lines[i] = Join(cells...)
	}
	return renderTableRows("records", header, lines)
}

// RenderDefinitions returns a list of definitions. pairs alternates between a term and its definition.
func RenderDefinitions(pairs ...string) HTML {
	var lines []HTML
	for pair := range slices.Chunk(pairs, 2) {
		lines = append(lines, formatHTML("<li><b>%s</b> %s</li>", pair[0], pair[1]))
	}
	return formatHTML("<ul>%s</ul>", lines)
}

func renderTableRows[T any](class string, header []T, rows []HTML) HTML {
	return formatHTML(`<div class="scroll" tabindex="0"><table class="%s"><thead><tr>%s</tr></thead><tbody>%s</tbody></table></div>`,
		class, formatEach("<th>%v</th>", header), formatEach("<tr>%s</tr>\n", rows))
}

// RenderTextCell returns the content of a table cell whose text wraps.
func RenderTextCell(text string) HTML { return formatHTML(`<div class="remark">%s</div>`, text) }

// RenderLabelCell returns the content of a table cell that wraps early, preferably after a slash, so that
// the next columns fit in a narrow window.
func RenderLabelCell(text string) HTML {
	return formatHTML(`<div class="label">%s</div>`, formatEach("%s<wbr>", strings.SplitAfter(text, "/")))
}
