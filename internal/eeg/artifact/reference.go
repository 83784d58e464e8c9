package artifact

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/eeg/montage"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// Match is the correlation of a source, numbered from 1, with a reference channel.
// Follows is true if the source is selected for removal.
type Match struct {
	Channel     string  `json:"channel"`
	Source      int     `json:"source"`
	Correlation float64 `json:"correlation"`
	Follows     bool    `json:"follows"`
}

// MatchReferences returns the components that match each reference channel. Correlation alone does not prove an
// artifact, since references record the brain too. A scalp electrode or an EOG selects only components that are labelled
// as artifacts, or have the waveform of blinks. An electrode next to the eyes selects all ocular components, even if it
// is too close to the recording's reference to correlate. Any other reference also selects components labelled
// Other, and, if d.Unfiltered, any component.
func (d *Decomposition) MatchReferences(ctx context.Context, references series.Reader) (matches []Match, warnings []string, err error) {
	correlations, err := computeBestCorrelations(ctx, d.HighPass(references), d.HighPass(d.applySpatialFilters(d.Unmixing)))
	if err != nil {
		return nil, nil, err
	}
	referenceSamples, err := d.TrainingSet.ExtractFrom(ctx, d.HighPass(references))
	if err != nil {
		return nil, nil, err
	}
	for j, channel := range references.Info().Channels {
		name, kind, row := channel.Name, montage.InferKind(channel), correlations.RawRowView(j)
		index := slices.Index(d.Info().Names(), name)
		recordsBrain := kind == series.EEG || kind == series.EOG && !d.Unfiltered || kind == "" && index >= 0
		isPeriocular := d.layout.head != nil && slices.Contains(d.layout.head.PeriocularChannels(), index)
		maxCorrelation, previousMatchCount := findMaxAbs(row), len(matches)
		if slices.ContainsFunc(matches, func(m Match) bool { return m.Channel == name }) {
			continue
		}
		for k, r := range row {
			label := d.Labels[k]
			isArtifact := slices.Contains(Kinds(), label.Kind) || label.waveformKind == Eyes || label.waveformKind == Heart && !recordsBrain
			if label.Kind == Heart && recordsBrain { // the cardiac field reaches every electrode
				isArtifact = math.Abs(r) == maxCorrelation
			}
			isEligible := (label.Kind == Other || d.Unfiltered) && !recordsBrain
			if kind := label.waveformKind; kind == Eyes || kind == Heart { // the reference has the best SNR in the artifact's band
				r = correlateInBand(&octaveFilterBank{sampleRate: d.TrainingSet.Rate}, kind, d.Activations.Row(k), referenceSamples.Row(j))
			}
			if isPeriocular && label.Kind == Eyes || isArtifact && math.Abs(r) >= minCorrelation || isEligible && math.Abs(r) >= max(minCorrelation, minRelativeCorrelation*maxCorrelation) {
				matches = append(matches, Match{name, k + 1, r, true})
			}
		}
		if k := slices.IndexFunc(row, func(r float64) bool { return math.Abs(r) == maxCorrelation }); len(matches) == previousMatchCount {
			matches = append(matches, Match{name, k + 1, row[k], false})
			text.Appendf(&warnings, "no artifact source matches %s, so nothing was removed for it: the most correlated source, %d, has correlation %.2f and is labelled %s", name, k+1, maxCorrelation, d.Labels[k].Kind)
		}
	}
	return matches, warnings, nil
}

// HasMaskedBlinks reports whether a channel of references has blinks, and so much line noise
// that the line noise would decide which source correlates with it. It needs no components.
func (d *Decomposition) HasMaskedBlinks(ctx context.Context, references series.Reader) (bool, error) {
	const minLineNoiseRatio = 0.5 // to the power of all other activity above 1 Hz
	if len(d.LineFrequenciesHz) == 0 {
		return false, nil
	}
	x, err := d.TrainingSet.ExtractFrom(ctx, series.Stack(d.HighPass(references), d.EstimateLineNoise(references)))
	if err != nil {
		return false, err
	}
	bank, n := &octaveFilterBank{sampleRate: d.TrainingSet.Rate}, x.Rows/2
	return slices.ContainsFunc(series.Indices(n), func(c int) bool {
		features := waveformFeatures{blinks: describeEvents(x.Row(c), detectBlinks(x.Row(c), bank), bank)}
		return kernel.Energy(x.Row(n+c)) > minLineNoiseRatio*kernel.Energy(x.Row(c)) && features.scoreBlinks() > minConfidence
	}), nil
}

// A reference channel also contains other activity. A source is attributed to that if it explains
// less than half (0.7²) as much of the reference's variance as the most correlated source does.
const minCorrelation, minRelativeCorrelation = 0.3, 0.7

// MatchReferences returns, for each reference channel, the sources whose absolute correlation reaches the threshold,
// or else the most correlated one. If fixedThreshold is zero, a threshold is chosen per reference.
func MatchReferences(ctx context.Context, sources, references series.Reader, fixedThreshold float64) (matches []Match, warnings []string, err error) {
	correlations, err := computeBestCorrelations(ctx, references, sources)
	if err != nil {
		return nil, nil, err
	}
	names := references.Info().Names()
	for j, name := range names {
		if slices.Index(names, name) < j {
			continue
		}
		row := correlations.RawRowView(j)
		maxCorrelation, threshold := findMaxAbs(row), fixedThreshold
		if threshold == 0 {
			threshold = max(minCorrelation, minRelativeCorrelation*maxCorrelation)
		}
		for i, r := range row {
			isMatch := math.Abs(r) >= threshold
			if isMatch || math.Abs(r) == maxCorrelation && maxCorrelation > 0 {
				matches = append(matches, Match{name, i + 1, r, isMatch})
			}
		}
		if maxCorrelation == 0 {
			warnings = append(warnings, fmt.Sprintf("there is no signal in %s, so nothing was removed for it", name))
		} else if maxCorrelation < threshold {
			warnings = append(warnings, fmt.Sprintf(
				"no source matches %s, so none was removed for it: the highest correlation is %.2f, and the threshold is %.2g", name, maxCorrelation, threshold))
		}
	}
	return matches, warnings, nil
}

// computeBestCorrelations returns a [references x sources] matrix. Each row uses the window length that gives the
// highest correlation: about 0.5 s suits blinks and heartbeats, and 2 s suits eye movements.
func computeBestCorrelations(ctx context.Context, references, sources series.Reader) (*mat.Dense, error) {
	const minWindowLength, maxWindowLength = 64, 1024 // samples
	shortWindowLength := int(min(maxWindowLength, max(minWindowLength, sources.Info().Rate/2)))
	best, err := computeCorrelations(ctx, references, sources, shortWindowLength)
	if err != nil {
		return nil, err
	}
	longWindowCorrelations, err := computeCorrelations(ctx, references, sources, 4*shortWindowLength)
	if err != nil {
		return nil, err
	}
	for j := range references.Info().Channels {
		if row := longWindowCorrelations.RawRowView(j); findMaxAbs(row) > findMaxAbs(best.RawRowView(j)) {
			best.SetRow(j, row)
		}
	}
	if dense.MaxAbs(best) == 0 {
		return nil, option.Needed("like", "there is no signal in %s", strings.Join(references.Info().Names(), ", "))
	}
	return best, nil
}

func findMaxAbs(values []float64) float64 { return floats.Norm(values, math.Inf(1)) }

// computeCorrelations returns the robust correlation of each channel of a (rows) with each of b (columns).
// Every window of windowLength samples is centered, to reject drift, and the few windows with
// the highest energy are attenuated, so that an outlier does not dominate.
func computeCorrelations(ctx context.Context, a, b series.Reader, windowLength int) (*mat.Dense, error) {
	stacked, n := series.Stack(b, a), len(b.Info().Channels)
	energies := make([][]float64, len(stacked.Info().Channels))
	err := forEachWindow(ctx, stacked, windowLength, func(x series.Matrix[float64]) {
		for i := range energies {
			energies[i] = append(energies[i], floats.Dot(x.Row(i), x.Row(i)))
		}
	})
	if err != nil {
		return nil, err
	}
	energyLimits, totalEnergies := make([]float64, len(energies)), make([]float64, len(energies))
	for i, e := range energies {
		slices.Sort(e)
		energyLimits[i] = 4 * e[max(0, len(e)-3-len(e)/100)]
	}
	products := mat.NewDense(len(energies)-n, n, nil)
	err = forEachWindow(ctx, stacked, windowLength, func(x series.Matrix[float64]) {
		for i, limit := range energyLimits {
			energy := floats.Dot(x.Row(i), x.Row(i))
			if energy > limit && limit > 0 {
				floats.Scale(math.Sqrt(limit/energy), x.Row(i))
				energy = limit
			}
			totalEnergies[i] += energy
		}
		kernel.MatMulAddT(dense.View(products), x.SliceRows(n, x.Rows), x.SliceRows(0, n))
	})
	products.Apply(func(j, i int, product float64) float64 {
		return product / max(math.Sqrt(totalEnergies[n+j]*totalEnergies[i]), math.SmallestNonzeroFloat64)
	}, products)
	return products, err
}

// forEachWindow calls visit with a bounded number of evenly spaced windows of r.
// Each has zero mean, and zeros in place of missing samples.
func forEachWindow(ctx context.Context, r series.Reader, windowLength int, visit func(series.Matrix[float64])) error {
	const maxSampleCount = 1 << 18
	info := r.Info()
	windowLength = min(windowLength, info.Frames)
	windowCount := min(maxSampleCount, info.Frames) / windowLength
	block, x := series.NewBlock(len(info.Channels), windowLength), series.NewMatrix[float64](len(info.Channels), windowLength)
	for _, start := range subsample.NewLeadingBlocks(windowCount, windowLength, info.Frames).Starts {
		if err := cmp.Or(ctx.Err(), r.ReadAt(block, start)); err != nil {
			return err
		}
		for i := range x.Rows {
			subtractMean(x.Row(i), block.Row(i))
		}
		visit(x)
	}
	return ctx.Err()
}

// subtractMean sets dst to samples minus the mean of the finite samples, and to zero where a sample is not finite.
func subtractMean(dst []float64, samples []float32) {
	sum, finiteCount := 0.0, 0.0
	for _, v := range samples {
		if v-v == 0 {
			sum, finiteCount = sum+float64(v), finiteCount+1
		}
	}
	mean := sum / finiteCount
	for t, v := range samples {
		dst[t] = 0
		if v-v == 0 {
			dst[t] = float64(v) - mean
		}
	}
}
