package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"golang.org/x/term"
)

// console writes a command's results, messages and progress.
type console struct {
	json, quiet  bool
	logsProgress bool
	flags        *pflag.FlagSet
	// results is stdout, or stderr if the command writes signals to stdout.
	results io.Writer

	mu               sync.Mutex // guards the following fields
	nextProgressTime time.Time
	progressWidth    int // characters in the progress line on the terminal
}

func newConsole(fs *pflag.FlagSet) *console {
	con := &console{flags: fs, results: os.Stdout, nextProgressTime: time.Now().Add(time.Second)}
	fs.BoolVar(&con.json, "json", false, "print the result as one JSON object")
	fs.BoolVarP(&con.quiet, "quiet", "q", false, "hide progress and notes")
	fs.BoolVar(&con.logsProgress, "progress", false, "print progress as lines on standard error, for programs")
	return con
}

// printResult writes result as JSON under --json, and otherwise the lines that printText
// produces. Tabs in those lines separate aligned columns.
func (con *console) printResult(result any, printText func(p linePrinter)) error {
	con.clearProgress()
	if con.json {
		encoder := json.NewEncoder(con.results)
		encoder.SetIndent("", "  ")
		return encoder.Encode(result)
	}
	var lines strings.Builder
	printText(func(format string, args ...any) { lines.WriteString(fmt.Sprintf(format, args...) + "\n") })
	table := tabwriter.NewWriter(con.results, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, lines.String()); err != nil {
		return err
	}
	return table.Flush()
}

// linePrinter formats one line of a result.
type linePrinter func(format string, args ...any)

// printNotes reports assumptions and processing steps, unless --quiet is set.
func (con *console) printNotes(notes ...string) {
	if !con.quiet {
		con.printMessages("note", notes)
	}
}

// printWarnings reports defects in the input.
func (con *console) printWarnings(warnings ...string) { con.printMessages("warning", warnings) }

func (con *console) printMessages(prefix string, lines []string) {
	for _, line := range lines {
		con.clearProgress()
		fmt.Fprintf(os.Stderr, "%s: %s\n", prefix, line)
	}
}

// showProgress displays the completed fraction of a stage on a terminal, once the command has run for a second.
func (con *console) showProgress(stage string, fraction float64) {
	con.mu.Lock()
	defer con.mu.Unlock()
	if now := time.Now(); (con.logsProgress || !con.quiet) && now.After(con.nextProgressTime) {
		con.nextProgressTime = now.Add(100 * time.Millisecond)
		if con.logsProgress {
			fmt.Fprintf(os.Stderr, "progress: %.3f %s\n", fraction, stage)
		} else if term.IsTerminal(int(os.Stderr.Fd())) {
			con.redrawProgress(os.Stderr, fmt.Sprintf("%s %3.0f%%", stage, 100*fraction))
		}
	}
}

func (con *console) clearProgress() {
	con.mu.Lock()
	defer con.mu.Unlock()
	if con.progressWidth > 0 {
		con.redrawProgress(os.Stderr, "")
	}
}

// redrawProgress replaces the progress line. It erases with spaces, since a Windows console may not interpret ANSI escapes.
func (con *console) redrawProgress(w io.Writer, line string) {
	_, _ = fmt.Fprintf(w, "\r%*s\r%s", con.progressWidth, "", line) // a failure to show progress is not an error
	con.progressWidth = utf8.RuneCountInString(line)
}
