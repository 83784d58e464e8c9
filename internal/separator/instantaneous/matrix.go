package instantaneous

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/separator"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

// Matrix is the separator of an instantaneous mixture: sources = Unmixing (x - Mean).
type Matrix struct {
	// Unmixing and Patterns, the transposed mixing matrix, are [sources x channels].
	// A channel that was excluded from the fit has a column of zeros in both.
	Unmixing, Patterns *mat.Dense
	Mean               []float64
	// References has the reference channel of each audio source. It is nil for other signals.
	References []int
}

// SourceCount implements [separator.Separator].
func (m *Matrix) SourceCount() int { return m.Unmixing.RawMatrix().Rows }

// ReferenceChannels implements [separator.Separator].
func (m *Matrix) ReferenceChannels() []int { return m.References }

// UsesChannel reports whether any source depends on the channel.
func (m *Matrix) UsesChannel(channel int) bool { return mat.Norm(m.Unmixing.ColView(channel), 1) != 0 }

// Separate implements [separator.Separator]. A missing sample in a channel that is used is missing in all sources.
func (m *Matrix) Separate(r series.Reader) series.Reader {
	used := slices.DeleteFunc(series.Indices(len(m.Mean)), func(c int) bool { return !m.UsesChannel(c) })
	return Apply(series.Select(r, used), selectColumns(m.Unmixing, used), dense.SelectElements(m.Mean, used), series.Numbered("source", m.SourceCount()))
}

// Images implements [separator.Separator].
func (m *Matrix) Images(r series.Reader, sources []int) series.Reader {
	mixing := mat.NewDense(len(m.Mean), m.SourceCount(), nil)
	for _, source := range sources {
		mixing.SetCol(source, m.Patterns.RawRowView(source))
	}
	info := r.Info()
	info.Channels = series.Numbered("ch", len(m.Mean))
	return Mix(m.Separate(r), mixing, info)
}

// SelectSources implements [separator.Separator].
func (m *Matrix) SelectSources(sources []int) separator.Separator {
	selectRows := func(a *mat.Dense) *mat.Dense { return dense.FromRows(dense.SelectElements(dense.ToRows(a), sources)) }
	selected := &Matrix{Unmixing: selectRows(m.Unmixing), Patterns: selectRows(m.Patterns), Mean: m.Mean}
	if m.References != nil {
		selected.References = dense.SelectElements(m.References, sources)
	}
	return selected
}

// Validate implements [separator.Separator].
func (m *Matrix) Validate(channelCount int) error {
	hasValidShape := func(a *mat.Dense) bool {
		return a != nil && a.RawMatrix().Cols == channelCount && a.RawMatrix().Rows <= channelCount
	}
	switch {
	case !hasValidShape(m.Unmixing) || !hasValidShape(m.Patterns) || m.SourceCount() != m.Patterns.RawMatrix().Rows:
		return fmt.Errorf("the model's unmixing and patterns must each have a row of %d numbers for each source", channelCount)
	case !(dense.MaxAbs(m.Unmixing) <= math.MaxFloat32 && dense.MaxAbs(m.Patterns) <= math.MaxFloat32):
		return errors.New("the model's unmixing or patterns hold a number beyond the range of float32")
	case dense.MaxAbs(m.Unmixing) == 0:
		return errors.New("the model's unmixing is all zeros")
	}
	return nil
}

// FindReferences returns, for each source, the channel at which its pattern has unit gain. It returns nil
// if a source has none. A stored model has no other record of its reference channels.
func FindReferences(patterns *mat.Dense) (channels []int) {
	const tolerance = 1e-6
	for _, pattern := range dense.ToRows(patterns) {
		channel := slices.IndexFunc(pattern, func(gain float64) bool { return math.Abs(gain-1) < tolerance })
		if channel < 0 {
			return nil
		}
		channels = append(channels, channel)
	}
	return channels
}

// Apply returns unmixing (x - mean) for each sample x of r, as a signal with the given channels.
func Apply(r series.Reader, unmixing *mat.Dense, mean []float64, channels []series.Channel) series.Reader {
	info, weights, offsets := r.Info(), dense.ToFloat32(unmixing), make([]float32, len(mean))
	for c := range offsets {
		offsets[c] = float32(info.Channels[c].Offset - mean[c])
	}
	info.Channels, info.Named = channels, true
	chunkSamples := max(512, 1<<15/len(mean)&^63) // keeps a chunk in the L2 cache
	return series.InPieces(series.Map(r, info, func(dst, src series.Block) {
		for c, offset := range offsets {
			kernel.Affine(src.Row(c), src.Row(c), 1, offset)
		}
		kernel.MatMul(dst, weights, src)
	}), chunkSamples)
}

// Mix returns mixing s for each sample s of sources, as the signal that info describes.
func Mix(sources series.Reader, mixing *mat.Dense, info series.Info) series.Reader {
	weights := dense.ToFloat32(mixing)
	return series.Map(sources, info, func(dst, src series.Block) { kernel.MatMul(dst, weights, src) })
}

func selectColumns(a *mat.Dense, columns []int) *mat.Dense {
	return dense.FromFunc(a.RawMatrix().Rows, len(columns), func(i, k int) float64 { return a.At(i, columns[k]) })
}
