package quality

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// duplicateCorrelationDB is the threshold on -10 log10(r²), where r is the correlation of two spectrogram envelopes.
// It corresponds to r = 0.1, which the envelopes of distinct speakers seldom exceed.
const duplicateCorrelationDB = 20

// mutedBandPower exceeds the rounding error of a muted frame, and is far below the power of any output.
const mutedBandPower = 1e-14

// markDuplicates records the pairs of outputs whose magnitude spectrograms correlate. Filters give a speaker who moves
// a second output, for the other position. The two envelopes then correlate although there is no crosstalk.
func (s *spectra) markDuplicates(stats []outputStats) {
	envelopes := series.NewBlock(s.outputCount, bandCount*s.frameCount)
	isActive := make([]float32, s.frameCount) // 0 in muted frames, in which all envelopes would agree
	for t, power := range s.bandPower.Group(0).Row(bandCount / 8) {
		if power > mutedBandPower {
			isActive[t] = 1
		}
	}
	for i := range s.outputCount {
		for band := range bandCount {
			envelope := envelopes.Row(i)[band*s.frameCount:][:s.frameCount]
			for t, power := range s.bandPower.Group(i).Row(band) {
				envelope[t] = float32(math.Sqrt(float64(power))) * isActive[t]
			}
			kernel.AddScaled(kernel.RowVector(envelope), float32(-kernel.Sum(envelope)/(kernel.Sum(isActive)+kernel.Epsilon)), kernel.RowVector(isActive))
		}
	}
	kernel.SetRowNorms(envelopes, 1)
	for i := range stats {
		stats[i].index = i
		for j := range i {
			if correlation := kernel.Dot(envelopes.Row(i), envelopes.Row(j)); correlation > 0 && toAttenuationDB(correlation*correlation) < duplicateCorrelationDB {
				stats[i].duplicates = append(stats[i].duplicates, j)
			}
		}
	}
}

// FindDuplicateOutputs returns two filtered outputs, numbered from 1, whose spectrogram envelopes correlate like those
// of one source, or nil. Instruments that play in time correlate too.
func (r Report) FindDuplicateOutputs() []int {
	for b, o := range r.stats {
		if a := slices.IndexFunc(r.stats, func(other outputStats) bool { return slices.Contains(o.duplicates, other.index) }); a >= 0 {
			return []int{a + 1, b + 1}
		}
	}
	return nil
}
