package pages

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/internal/job/chart"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// Cleaning holds the data of an artifact removal report.
type Cleaning struct {
	Title                    string
	BatchPath                string // as in Separation
	Before, After            series.Reader
	Status                   quality.Status // empty if the result was not evaluated
	Reasons, Notes, Warnings []string
	Removed                  []int // numbered from 1
	// Assessment and Summary are nil unless the input is a biosignal recording.
	Assessment    *artifact.Assessment
	Summary       *artifact.Summary
	FormatCommand func(selection ...option.Setting) string
	Selection     []option.Setting // the settings that select the removed sources
}

// Render returns the HTML report.
func (c *Cleaning) Render(ctx context.Context) ([]byte, error) {
	comparison, err := c.renderComparison(ctx)
	if err != nil {
		return nil, err
	}
	var spectra, components, methods chart.HTML
	if c.Assessment != nil {
		if components, err = c.renderComponents(ctx); err != nil {
			return nil, err
		}
		spectra, methods = c.renderSpectra(), chart.RenderSection("Methods", chart.RenderParagraph("%s", c.describeMethods()))
	}
	banner := renderStatusBanner(c.Status, c.Warnings, c.Reasons)
	if c.Status == "" {
		banner = chart.RenderBanner(chart.SeverityWarning, "not evaluated", append([]string{"the sources are those of a saved model"}, c.Warnings...)...)
	}
	info := c.Before.Info()
	return chart.RenderPage("bss clean", c.Title, renderBatchLink(c.BatchPath), banner,
		chart.RenderParagraph("%s of %s. Removed %ss: %s.", text.FormatCount(len(info.Channels), "channel"), formatDuration(info), c.chooseNoun(), cmp.Or(text.FormatList(c.Removed), "none")),
		c.renderCommands(), spectra, components, comparison, methods, chart.RenderList("Notes", c.Notes),
	), nil
}

// chooseNoun returns the readers' term for an output of the separation.
func (c *Cleaning) chooseNoun() string {
	if c.Assessment != nil {
		return "component"
	}
	return "source"
}

// renderComparison shows the channels that changed most, before and after cleaning.
func (c *Cleaning) renderComparison(ctx context.Context) (chart.HTML, error) {
	const maxChannels, closeUpSeconds = 3, 10
	info := c.Before.Info()
	comparison, err := chart.NewComparison(ctx, c.Before, c.After, maxChannels, min(int(closeUpSeconds*cmp.Or(info.Rate, 100)), 20_000))
	if err != nil {
		return chart.HTML{}, err
	}
	parts := []chart.HTML{chart.RenderParagraph("These are the channels that changed most, with a close-up of the time at which the first changed most.")}
	for k, channel := range comparison.Channels {
		parts = append(parts, chart.RenderCard(formatCardID("channel", k), info.Channels[channel].Name, "", chart.HTML{}, chart.RenderRow(comparison.RenderCharts(k)...)))
	}
	return chart.RenderSection("Channels before and after", parts...), nil
}

// renderCommands shows the commands that change the selection.
func (c *Cleaning) renderCommands() chart.HTML {
	parts := []chart.HTML{chart.RenderParagraph("These commands run from any directory. They use the saved model, and update the output and this page.")}
	if c.BatchPath != "" {
		parts = append(parts, chart.RenderParagraph("The batch keeps the choice, and lists it when it is run again."))
	}
	addCommand := func(description string, selection ...option.Setting) {
		parts = append(parts, chart.RenderParagraph("%s", description), chart.RenderCommand(c.FormatCommand(slices.Concat(c.Selection, selection)...)))
	}
	if len(c.Removed) > 0 {
		last := c.Removed[len(c.Removed)-1]
		addCommand(fmt.Sprintf("To keep a %s that was removed, such as %d:", c.chooseNoun(), last), option.Set("keep", last))
	}
	if c.Assessment != nil {
		isOption := func(k int) bool {
			return !slices.Contains(c.Removed, k+1) && !slices.ContainsFunc(c.Selection, func(s option.Setting) bool {
				return s.Name == "keep" && slices.Contains(strings.Split(s.Value, ","), strconv.Itoa(k+1))
			})
		}
		if k := slices.IndexFunc(series.Indices(len(c.Assessment.Labels)), isOption); k >= 0 {
			addCommand(fmt.Sprintf("To remove all of another component, such as %d:", k+1), option.Set("remove", k+1))
		}
	}
	addCommand("To reproduce this output:")
	return chart.RenderSection("Changing the selection", parts...)
}
