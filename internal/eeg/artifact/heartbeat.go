package artifact

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

// Extent of a beat around its R peak, from the P wave to the T wave, as fractions of the mean RR interval.
const preRPeakFraction, postRPeakFraction = 0.3, 0.55

// heartbeatModel represents the cardiac artifact as one template repeated at every R peak.
type heartbeatModel struct {
	peakIndices                 []int        // sample indices of the R peaks
	samplesBefore, samplesAfter int          // extent of the template around an R peak
	template                    series.Block // mean beat: a row per component until finalizeTemplate, then a row per channel
}

// estimateHeartbeat detects the R peaks in component and returns the cardiac artifact in every channel,
// for average artifact subtraction. The artifact spans several spatial dimensions and, except for
// the QRS complex, is weaker than brain activity, so it is estimated by averaging over beats.
func (s *Decomposition) estimateHeartbeat(ctx context.Context, component int) (series.Reader, error) {
	const chunkSeconds, marginSeconds = 30, 2
	info, bank := s.Info(), &octaveFilterBank{sampleRate: s.TrainingSet.Rate}
	qrs := detectQRS(bank.applyBandPass(s.Activations.Row(component), qrsLowHz, qrsHighHz), bank.sampleRate)
	rrSamples := 60 / qrs.heartRateBPM * info.Rate
	model := &heartbeatModel{samplesBefore: int(preRPeakFraction * rrSamples), samplesAfter: int(postRPeakFraction * rrSamples)}
	model.template, bank.sampleRate = series.NewBlock(len(s.Labels), model.samplesBefore+model.samplesAfter), info.Rate
	activations, beatCount := s.HighPass(s.applySpatialFilters(s.Unmixing)), 0
	chunkLength, margin := int(chunkSeconds*min(info.Rate, 512)), int(marginSeconds*info.Rate)
	for start := 0; start < info.Frames; start += chunkLength {
		chunk := series.NewBlock(model.template.Rows, chunkLength+2*margin)
		if err := cmp.Or(ctx.Err(), fir.ReadFinite(activations, chunk, start-margin)); err != nil {
			return nil, err
		}
		for _, peak := range qrs.findMatchingPeaks(bank.applyBandPass(chunk.Row(component), qrsLowHz, qrsHighHz), int(rrSamples)) {
			if peak >= margin && peak < margin+chunkLength {
				model.peakIndices = append(model.peakIndices, start-margin+peak)
				beatCount += model.accumulateBeat(chunk.Slice(peak-model.samplesBefore, peak+model.samplesAfter))
			}
		}
	}
	err := model.finalizeTemplate(beatCount, s.Patterns, info.Rate)
	return series.Lazy{Description: info, Read: model.readAt}, err
}

// accumulateBeat adds beat [components x samples] to the template and returns 1,
// or returns 0 if the beat's power is an outlier.
func (m *heartbeatModel) accumulateBeat(beat series.Block) int {
	const maxMeanPower = 3 // the components have unit power
	power := 0.0
	for k := range beat.Rows {
		power += kernel.Energy(beat.Row(k)) / float64(beat.Rows*beat.Cols)
	}
	if power > maxMeanPower {
		return 0
	}
	kernel.AddScaled(m.template, 1, beat)
	return 1
}

// finalizeTemplate converts the sum of beatCount beats to their mean, tapers it, and projects it to the channels. It keeps
// only the topographies of the QRS complex. The P and T waves share them, while the brain's response to the heartbeat
// comes later and has others. The components are white, so the result does not depend on their rotation.
func (m *heartbeatModel) finalizeTemplate(beatCount int, patterns *mat.Dense, sampleRate float64) error {
	const qrsHalfWidthSeconds, taperFraction = 0.05, 0.1
	const maxDimensionCount = 3    // the heart is a rotating dipole
	const minPowerToNoiseRatio = 8 // averaging leaves brain activity, whose largest principal component has about 6 times its mean power
	componentCount, length := m.template.Rows, m.template.Cols
	halfWidth := min(int(qrsHalfWidthSeconds*sampleRate), m.samplesBefore)
	qrs, covariance := m.template.Slice(m.samplesBefore-halfWidth, m.samplesBefore+halfWidth+1), mat.NewDense(componentCount, componentCount, nil)
	kernel.MatMulAddT(dense.View(covariance), qrs, qrs)
	energies, directions, err := dense.Eigen(covariance)
	if err != nil {
		return err
	}
	noiseEnergy := float64(max(beatCount, 1)*qrs.Cols) * max(1, float64(componentCount)/16)
	dense.ScaleRows(directions, func(k int) float64 {
		if k >= maxDimensionCount || energies[k] <= minPowerToNoiseRatio*noiseEnergy {
			return 0
		}
		return math.Sqrt(1 - minPowerToNoiseRatio*noiseEnergy/energies[k])
	})
	taper := make([]float32, length)
	for i := range taper {
		taper[i] = float32(min(1, float64(min(i+1, length-i))/(taperFraction*float64(length))) / float64(max(beatCount, 1)))
	}
	kernel.MulElem(m.template, m.template, kernel.RepeatRow(taper, componentCount))
	channelTemplate := series.NewBlock(patterns.RawMatrix().Cols, length)
	kernel.MatMul(channelTemplate, dense.ToFloat32(dense.Mul(dense.T(dense.Mul(directions, patterns)), directions)), m.template)
	m.template = channelTemplate
	return nil
}

// readAt writes the artifact from startSample on to dst, by overlap-adding the template.
func (m *heartbeatModel) readAt(dst series.Block, startSample int) error {
	dst.Clear()
	first, _ := slices.BinarySearch(m.peakIndices, startSample-m.samplesAfter+1)
	for _, peak := range m.peakIndices[first:] {
		start := peak - m.samplesBefore - startSample
		if start >= dst.Cols {
			break
		}
		from, to := max(start, 0), min(start+m.template.Cols, dst.Cols)
		kernel.AddScaled(dst.Slice(from, to), 1, m.template.Slice(from-start, to-start))
	}
	return nil
}

// The band in which the QRS complex has the highest signal-to-noise ratio.
const qrsLowHz, qrsHighHz = 8, 32

// qrsStats describes a regular sequence of R peaks.
type qrsStats struct {
	heartRateBPM    float64 // zero if there is no regular heartbeat
	medianAmplitude float32 // signed
	peakIndices     []int   // of the regular beats
}

// Thresholds of QRS detection.
const (
	minHeartRateBPM, maxHeartRateBPM = 35, 200
	maxRRChange                      = 0.15 // relative change between consecutive RR intervals
	minBeatCount                     = 8
	minCoverage                      = 0.5 // fraction of the signal spanned by regular beats
	rPeakToMedianRatio               = 4.5
)

// detectQRS finds regular R peaks in signal, which is band-passed to the QRS band and
// sampled at sampleRate Hz. It returns the zero value if there is no regular heartbeat.
func detectQRS(signal []float32, sampleRate float64) qrsStats {
	skewness, _ := computeMoments(signal)
	peaks := findPeaks(signal, skewness, rPeakToMedianRatio*computeMedianMagnitude(signal, skewness), int(60*sampleRate/maxHeartRateBPM))
	regularPeaks, coveredSamples := findRegularPeaks(peaks, sampleRate)
	if len(regularPeaks) < minBeatCount || coveredSamples < minCoverage*float64(len(signal)) {
		return qrsStats{}
	}
	return qrsStats{60 * sampleRate * float64(len(regularPeaks)) / coveredSamples, statistics.Median(dense.SelectElements(signal, regularPeaks)), regularPeaks}
}

// findRegularPeaks returns the peaks that end an interval within maxRRChange of
// the previous one, and no longer than a heartbeat's, and the sum of those intervals.
func findRegularPeaks(peaks []int, sampleRate float64) (regularPeaks []int, coveredSamples float64) {
	for k := 2; k < len(peaks); k++ {
		previousRR, rr := float64(peaks[k-1]-peaks[k-2]), float64(peaks[k]-peaks[k-1])
		if math.Abs(rr/previousRR-1) < maxRRChange && rr < 60*sampleRate/minHeartRateBPM {
			regularPeaks, coveredSamples = append(regularPeaks, peaks[k]), coveredSamples+rr
		}
	}
	return regularPeaks, coveredSamples
}

// findMatchingPeaks returns the indices of the peaks of signal whose amplitude is near s.medianAmplitude,
// with a refractory period of 0.6 rrSamples.
func (s qrsStats) findMatchingPeaks(signal []float32, rrSamples int) []int {
	const minAmplitudeRatio, maxAmplitudeRatio = 0.5, 2.5
	magnitude := float32(math.Abs(float64(s.medianAmplitude)))
	return slices.DeleteFunc(findPeaks(signal, float64(s.medianAmplitude), minAmplitudeRatio*magnitude, rrSamples*3/5), func(t int) bool { return signal[t]/s.medianAmplitude > maxAmplitudeRatio })
}
