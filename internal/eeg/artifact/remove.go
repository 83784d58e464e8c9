package artifact

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/eeg/montage"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

// Selection specifies what to remove. Component indices start at 0.
type Selection struct {
	Full    []int  // components to remove entirely
	Partial []int  // components from which to remove only the artifact
	Kinds   []Kind // classes whose components are treated as Partial
	Keep    []int  // components to exclude from removal
}

// Result is the estimated artifact signal of a recording, with a summary of the cleaning.
type Result struct {
	Summary
	Removed  []int         // component indices, from 0
	Estimate series.Reader // the signal to subtract; nil if nothing is removed
}

// EstimateArtifacts computes the signal to subtract from the recording for selection.
func (d *Decomposition) EstimateArtifacts(ctx context.Context, selection Selection) (*Result, error) {
	kinds := selection.Kinds
	if slices.Contains(kinds, Artifacts) {
		kinds = slices.Concat(kinds, slices.DeleteFunc(Kinds(), func(k Kind) bool { return !d.isArtifact(k) }))
	}
	// EOG, ECG and EMG reference channels stay unmodified, so that they still record the artifact.
	modifiable := d.findModifiableChannels(len(kinds) > 0 && len(selection.Full)+len(selection.Partial) == 0)
	result, budget, removeLineNoise := new(Result), d.newVarianceBudget(modifiable), len(d.LineFrequenciesHz) > 0 && slices.Contains(kinds, LineNoise)
	var removals []removal
	for k, label := range d.Labels {
		switch {
		case slices.Contains(selection.Keep, k):
			continue
		case slices.Contains(selection.Full, k):
			removals = append(removals, d.newRemoval(k, ""))
		case slices.Contains(selection.Partial, k) || slices.Contains(kinds, label.Kind):
			removals = append(removals, d.newRemoval(k, cmp.Or(label.waveformKind, label.Kind)))
		default:
			continue
		}
		result.Removed = append(result.Removed, k)
	}
	var estimates []series.Reader
	if err := budget.addLineNoise(ctx, removeLineNoise); err != nil {
		return nil, err
	}
	// The cardiac artifact spans more dimensions than it has components, so its template is subtracted instead of them.
	if component := d.findHeartbeatComponent(removals, slices.Contains(kinds, Heart) && !slices.ContainsFunc(selection.Keep, func(k int) bool { return d.Labels[k].hasHeartbeat })); component >= 0 {
		heartbeat, err := d.estimateHeartbeat(ctx, component)
		if err == nil {
			err = budget.addHeartbeat(ctx, heartbeat)
		}
		if err != nil {
			return nil, err
		}
		estimates, removals = append(estimates, heartbeat), slices.DeleteFunc(removals, func(r removal) bool { return r.Kind == Heart })
	}
	removals, err := d.replaceBlinkComponents(removals, slices.Concat(selection.Keep, selection.Full))
	if err != nil {
		return nil, err
	}
	if len(removals) > 0 {
		image, err := d.projectRemovals(ctx, removals, len(kinds) == 0, budget)
		if err != nil {
			return nil, err
		}
		estimates = append(estimates, image)
	}
	var lineNoise series.Reader
	if len(d.LineFrequenciesHz) > 0 {
		lineNoise = d.EstimateLineNoise(d.Recording)
	}
	if len(estimates) > 0 && len(selection.Full) == 0 { // the removal of entire components stays linear
		estimates = []series.Reader{limitGrowth(d.Recording, lineNoise, sumSignals(estimates, modifiable))}
	}
	if removeLineNoise {
		estimates = append(estimates, lineNoise)
	}
	result.Summary, result.Estimate = budget.summarize(result.Removed), sumSignals(estimates, modifiable)
	return result, nil
}

func (d *Decomposition) newRemoval(component int, kind Kind) removal {
	r := removal{Component: component, Kind: kind, filter: d.Unmixing.RawRowView(component), pattern: d.Patterns.RawRowView(component)}
	if kind == ChannelNoise { // a pop reaches the other channels only through the reference
		_, peakChannel := d.layout.measureFocality(r.pattern)
		commonMode, confined := statistics.Median(dense.SelectElements(r.pattern, d.layout.scalp)), make([]float64, len(r.pattern))
		for _, c := range d.layout.scalp {
			confined[c] = commonMode
		}
		confined[peakChannel] = r.pattern[peakChannel]
		r.pattern = confined
	}
	return r
}

// findHeartbeatComponent returns the index of a Heart component in removals that has regular QRS complexes, or else,
// if allowAnyKind, that of any component that has them. It returns -1 if there is none.
func (d *Decomposition) findHeartbeatComponent(removals []removal, allowAnyKind bool) int {
	for _, r := range removals {
		if r.Kind == Heart && d.Labels[r.Component].hasHeartbeat {
			return r.Component
		}
	}
	return slices.IndexFunc(d.Labels, func(l Label) bool { return allowAnyKind && l.hasHeartbeat })
}

// findModifiableChannels marks the channels that were in the fit. With excludeReferences,
// it omits EOG, ECG and EMG channels, unless they are of the recording's modality.
func (d *Decomposition) findModifiableChannels(excludeReferences bool) []bool {
	modifiable := make([]bool, len(d.Means))
	for c, channel := range d.Info().Channels {
		recordedKind := map[series.Kind]Kind{series.EOG: Eyes, series.ECG: Heart, series.EMG: Muscle}[montage.InferKind(channel)]
		modifiable[c] = mat.Norm(d.Patterns.ColView(c), 1) > 0 && (!excludeReferences || recordedKind == "" || recordedKind == d.Modality)
	}
	return modifiable
}

// projectRemovals returns the removed signals, back-projected to the channels. If allowExact, entire components are
// removed with the drift and line noise that pass their spatial filters, unless that would raise a channel's variance.
func (d *Decomposition) projectRemovals(ctx context.Context, removals []removal, allowExact bool, budget *varianceBudget) (series.Reader, error) {
	channelCount := len(d.Means)
	mixing := dense.FromFunc(channelCount, len(removals), func(c, k int) float64 { return removals[k].pattern[c] })
	removed := d.applySpatialFilters(dense.FromFunc(len(removals), channelCount, func(k, c int) float64 { return removals[k].filter[c] }))
	isWhole := !slices.ContainsFunc(removals, func(r removal) bool { return r.Kind != "" })
	exact := allowExact && isWhole
	if exact {
		gains, err := d.measureSafeGains(ctx, mixing, removed)
		if err != nil {
			return nil, err
		}
		exact = slices.Min(gains) == 1
	}
	if !exact {
		var err error
		if removed, err = d.extractArtifacts(ctx, removals); err != nil {
			return nil, err
		}
	}
	removedSamples, err := d.TrainingSet.ExtractFrom(ctx, d.HighPass(removed))
	if err != nil {
		return nil, err
	}
	if !exact { // the patterns of a saved model may not match this recording
		gains := computeSafeGains(d.TrainingSet.Block, mixing, removedSamples, 0.01)
		dense.ScaleRows(mixing, func(c int) float64 { return gains[c] })
	}
	if isWhole && !exact { // some drift still passes
		gains, err := d.measureSafeGains(ctx, mixing, removed)
		if err != nil {
			return nil, err
		}
		dense.ScaleRows(mixing, func(c int) float64 { return gains[c] })
	}
	budget.addComponents(removals, mixing, removedSamples)
	return instantaneous.Mix(removed, mixing, d.Info()), nil
}

// measureSafeGains is computeSafeGains on the unfiltered training windows of the recording.
func (d *Decomposition) measureSafeGains(ctx context.Context, mixing *mat.Dense, removed series.Reader) ([]float64, error) {
	const tolerance = 0.1
	raw, err := d.TrainingSet.ExtractFrom(ctx, series.Stack(d.Recording, removed))
	if err != nil {
		return nil, err
	}
	return computeSafeGains(raw.SliceRows(0, len(d.Means)), mixing, raw.SliceRows(len(d.Means), raw.Rows), tolerance), nil
}

// computeSafeGains returns a gain for each channel of x: 1, unless subtracting mixing*sources would raise the channel's
// variance by more than the fraction tolerance; then it is the non-negative least-squares gain.
func computeSafeGains(x series.Block, mixing *mat.Dense, sources series.Block, tolerance float64) []float64 {
	gains, channel, projection := make([]float64, x.Rows), make([]float32, x.Cols), make([]float32, x.Cols)
	for c := range gains {
		scale := 1 / max(float64(slices.Max(x.Row(c))-slices.Min(x.Row(c))), 1e-30) // squared MEG values, in tesla, underflow float32
		kernel.Affine(channel, x.Row(c), float32(scale), float32(-scale*kernel.Sum(x.Row(c))/float64(x.Cols)))
		kernel.MatMul(kernel.RowVector(projection), dense.ToFloat32(dense.FromFunc(1, sources.Rows, func(_, k int) float64 { return scale * mixing.At(c, k) })), sources)
		kernel.Affine(projection, projection, 1, float32(-kernel.Sum(projection)/float64(x.Cols)))
		crossProduct, energy := kernel.Dot(channel, projection), kernel.Energy(projection)
		if gains[c] = 1; energy-2*crossProduct > tolerance*kernel.Energy(channel) {
			gains[c] = max(0, crossProduct/energy)
		}
	}
	return gains
}

// sumSignals adds signals that have the same channels. Channel c of the sum is zero unless enabled[c].
func sumSignals(signals []series.Reader, enabled []bool) series.Reader {
	if len(signals) == 0 {
		return nil
	}
	info := signals[0].Info()
	info.Channels = slices.Clone(info.Channels)
	for c := range info.Channels {
		info.Channels[c].Offset, info.Channels[c].Step = 0, 0
	}
	return series.Map(series.Stack(signals...), info, func(dst, src series.Block) {
		dst.Clear()
		for row := range src.Rows {
			if c := row % dst.Rows; enabled[c] {
				kernel.AddScaled(kernel.RowView(dst, c), 1, kernel.RowView(src, row))
			}
		}
	})
}

// Subtract returns r minus estimate, which may be nil. Where estimate has missing samples, r is unchanged.
func Subtract(r, estimate series.Reader) series.Reader {
	if estimate == nil {
		return r
	}
	return series.Map(series.Stack(r, estimate), r.Info(), func(dst, src series.Block) {
		subtrahend := src.SliceRows(dst.Rows, src.Rows)
		kernel.ZeroOutOfRange(subtrahend, math.MaxFloat32)
		kernel.AddWeighted(dst, 1, src.SliceRows(0, dst.Rows), -1, subtrahend, 0)
	})
}
