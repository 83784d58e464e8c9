package bleed

import (
	"fmt"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/separator"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/series"
)

// Separator is linear bleed cancellation followed by spectral suppression of the residual bleed.
type Separator struct {
	Filters    *auxiva.Model // has an output for each microphone; nil if there is no linear stage
	Suppressor *Model
}

// SourceCount implements [separator.Separator].
func (s Separator) SourceCount() int { return len(s.Suppressor.Outputs) }

// ReferenceChannels implements [separator.Separator].
func (s Separator) ReferenceChannels() []int {
	return dense.SelectElements(s.Suppressor.Microphones, s.Suppressor.Outputs)
}

// Separate implements [separator.Separator].
func (s Separator) Separate(r series.Reader) series.Reader {
	return s.Suppressor.Separate(r, s.applyFilters(r))
}

// Images implements [separator.Separator].
func (s Separator) Images(r series.Reader, sources []int) series.Reader {
	return s.Suppressor.Images(r, s.applyFilters(r), sources)
}

// SelectSources implements [separator.Separator].
func (s Separator) SelectSources(sources []int) separator.Separator {
	selected := *s.Suppressor
	selected.Outputs = dense.SelectElements(selected.Outputs, sources)
	return Separator{s.Filters, &selected}
}

// Validate implements [separator.Separator].
func (s Separator) Validate(channelCount int) error {
	if s.Filters != nil {
		if err := s.Filters.Validate(channelCount); err != nil {
			return err
		}
		if n := len(s.Suppressor.Microphones); s.Filters.SourceCount() != n {
			return fmt.Errorf("bleed removal needs a filter output for each of its %d microphones, and has %d", n, s.Filters.SourceCount())
		}
	}
	return s.Suppressor.Validate(channelCount)
}

func (s Separator) applyFilters(r series.Reader) series.Reader {
	if s.Filters == nil {
		return nil
	}
	return s.Filters.Convolve(r)
}
