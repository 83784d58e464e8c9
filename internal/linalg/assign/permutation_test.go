package assign_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/assign"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

func TestAlignPermutationsRestoresSourceOrder(t *testing.T) {
	const binCount, sourceCount, frameCount = 1025, 3, 256
	for _, blockPermuted := range []bool{false, true} {
		rng := rand.New(rand.NewPCG(3, 3))
		envelopes := series.NewBlock(2*sourceCount, frameCount)
		for k := range envelopes.Data {
			envelopes.Data[k] = float32(rng.NormFloat64())
		}
		features, permutations := stft.NewGroups(binCount, sourceCount, frameCount), make([][]int, binCount)
		for f := range permutations {
			permutations[f] = rng.Perm(sourceCount)
			for row, source := range permutations[f] {
				// If blockPermuted, one source's high bins correlate with another's low bins, and only adjacent bands distinguish them.
				envelopeIndex, localWeight := source, float32(0)
				if blockPermuted && f >= 17*stft.BinsPerBand {
					envelopeIndex = sourceCount - 1 - source
				}
				if blockPermuted && f/stft.BinsPerBand/2 == 8 {
					localWeight = 1.6
				}
				for k := range frameCount {
					features.Group(f).Row(row)[k] = envelopes.Row(envelopeIndex)[k] + localWeight*envelopes.Row(sourceCount + source)[k] + float32(rng.NormFloat64())/2
				}
			}
		}
		kernel.SetRowNorms(features.Block, 1)
		assign.AlignPermutations(t.Context(), features, func(f, p, q int) { permutations[f][p], permutations[f][q] = permutations[f][q], permutations[f][p] })
		if f := slices.IndexFunc(permutations, func(permutation []int) bool { return !slices.Equal(permutation, permutations[0]) }); f >= 0 {
			t.Errorf("blockPermuted=%t: bin %d has the permutation %v, expected %v as in bin 0", blockPermuted, f, permutations[f], permutations[0])
		}
	}
}
