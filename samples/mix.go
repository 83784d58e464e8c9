package samples

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// RandomMixing returns a [channelCount x sourceCount] matrix with random singular vectors, whose
// singular values are logarithmically spaced from 1 to 1/condition. Like gonum's
// constructors, it panics if a dimension is not positive.
func RandomMixing(channelCount, sourceCount int, condition float64, seed uint64) *mat.Dense {
	rng, rank := newRand(seed, streamMixing), min(channelCount, sourceCount)
	left, right := dense.RandomOrthonormal(rng, rank, channelCount), dense.RandomOrthonormal(rng, rank, sourceCount)
	dense.ScaleRows(right, func(i int) float64 { return math.Pow(condition, -float64(i)/float64(max(rank-1, 1))) })
	return dense.Mul(dense.T(left), right)
}

// Mix returns the instantaneous mixture of sources by mixing [channels x sources]. It is computed on demand.
func Mix(sources series.Reader, mixing mat.Matrix) (series.Reader, error) {
	sourceInfo := sources.Info()
	channelCount, sourceCount := mixing.Dims()
	if sourceCount != len(sourceInfo.Channels) {
		return nil, fmt.Errorf("the mixing matrix has %d columns, but there are %d sources", sourceCount, len(sourceInfo.Channels))
	}
	outputInfo, weights := newMixtureInfo(sourceInfo, channelCount), series.NewBlock(channelCount, sourceCount)
	for i := range channelCount {
		for j, source := range sourceInfo.Channels {
			weights.Row(i)[j] = float32(mixing.At(i, j))
			outputInfo.Channels[i].Offset += mixing.At(i, j) * source.Offset
		}
		if !kernel.IsFinite(weights.Row(i)) {
			return nil, fmt.Errorf("row %d of the mixing matrix has an element that is NaN or overflows float32", i+1)
		}
	}
	return series.Map(sources, outputInfo, func(dst, src series.Block) { kernel.MatMul(dst, weights, src) }), nil
}

func newMixtureInfo(sources series.Info, channelCount int) series.Info {
	return series.Info{Channels: series.Numbered("ch", channelCount), Frames: sources.Frames, Rate: sources.Rate, Audio: sources.Audio}
}
