package preprocess

import (
	"fmt"
	"slices"

	"github.com/bss/bss/internal/text"
	"gonum.org/v1/gonum/mat"
)

// Exclusion is an interval of samples, [From, To), that was excluded from the fit.
type Exclusion struct {
	Cause   string `json:"cause"`
	Channel string `json:"channel,omitempty"` // empty if it applies to all channels
	From    int    `json:"from_frame"`
	To      int    `json:"to_frame"`
}

// DescribeExclusions lists the bad channels and the first bad segments of each cause, and returns a note
// for each bad channel and each cause. origin is added to every sample index.
func (s *TrainingSet) DescribeExclusions(origin int) (exclusions []Exclusion, notes []string) {
	const maxListedPerCause = 100
	notes = slices.Clone(s.fillNotes)
	for c, channel := range s.Info.Channels {
		if cause, isBad := s.BadChannels[c]; isBad {
			exclusions = append(exclusions, Exclusion{string(cause), channel.Name, origin, origin + s.Info.Frames})
			text.Appendf(&notes, "channel %s was excluded from the fit (%s)", channel.Name, cause)
		}
	}
	for _, cause := range []Cause{MarkedBad, Movement, Missing, Fill, Spike, Clipped, Silence} {
		spans := slices.DeleteFunc(slices.Clone(s.BadSegments), func(span Span) bool { return span.Cause != cause })
		for k, span := range spans[:min(len(spans), maxListedPerCause)] {
			exclusion := Exclusion{Cause: string(cause), From: origin + span.From, To: origin + span.To}
			if span.Channel >= 0 {
				exclusion.Channel = s.Info.Channels[span.Channel].Name
			}
			exclusions = append(exclusions, exclusion)
			if k == 0 {
				notes = append(notes, exclusion.formatNote(s.Info.Rate, len(spans)-1))
			}
		}
	}
	return exclusions, notes
}

func (e Exclusion) formatNote(sampleRate float64, otherCount int) string {
	note := fmt.Sprintf("excluded from the fit: %s at samples %d to %d", e.Cause, e.From, e.To-1)
	if sampleRate > 0 {
		note += fmt.Sprintf(" (%.2f s)", float64(e.From)/sampleRate)
	}
	if e.Channel != "" {
		note += " of " + e.Channel
	}
	if otherCount > 0 {
		note += ", and in " + text.FormatCount(otherCount, "more segment")
	}
	return note
}

// Range returns the min and max of a row of X as it was read, ignoring the tiles that hold a spike.
// If every tile holds one, low > high.
func (s *TrainingSet) Range(row int) (low, high float32) {
	stats := mergeSummaries(s.tiles[row])
	return stats.low, stats.high
}

// QuantizationSteps returns the quantization step of the stored samples for each row of X.
func (s *TrainingSet) QuantizationSteps() []float64 {
	steps := make([]float64, len(s.Channels))
	for k, c := range s.Channels {
		steps[k] = s.Info.Channels[c].Step
	}
	return steps
}

// ChannelMeans converts the means of the rows of X to those of the signal's channels, with zeros for bad channels.
func (s *TrainingSet) ChannelMeans(rowMeans []float64) []float64 {
	means := make([]float64, len(s.Info.Channels))
	for k, c := range s.Channels {
		means[c] = rowMeans[k] + s.Info.Channels[c].Offset
	}
	return means
}

// ExpandColumns converts m from one column per row of X to one per channel of the signal, with zeros for bad channels.
func (s *TrainingSet) ExpandColumns(m *mat.Dense) *mat.Dense {
	expanded := mat.NewDense(m.RawMatrix().Rows, len(s.Info.Channels), nil)
	for k, c := range s.Channels {
		expanded.SetCol(c, mat.Col(nil, k, m))
	}
	return expanded
}
