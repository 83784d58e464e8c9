// Package artifact classifies the independent components of EEG and similar biosignal recordings, and
// estimates the artifact signal to subtract: ocular, cardiac, muscular, line noise and channel noise.
package artifact

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/eeg/biosignal"
	"github.com/bss/bss/internal/eeg/headmodel"
	"github.com/bss/bss/internal/eeg/montage"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

// Kind is the class of an independent component.
type Kind string

// The component classes.
const (
	Brain        Kind = "brain"
	Eyes         Kind = "eyes"
	Heart        Kind = "heart"
	Muscle       Kind = "muscle"
	LineNoise    Kind = "mains"
	ChannelNoise Kind = "channel" // an artifact of a single electrode
	Other        Kind = "other"
)

// Artifacts selects every artifact class except the recording's own modality, such as Heart in an ECG.
const Artifacts Kind = "artifacts"

// Kinds returns the classes that are artifacts.
func Kinds() []Kind { return []Kind{Eyes, Heart, Muscle, LineNoise, ChannelNoise} }

// Label is the class of a component, with a description of the evidence for it.
type Label struct {
	Kind     Kind   `json:"label"`
	Evidence string `json:"evidence"`
	// Confidence is a score from 0 to 1: the margin by which the weakest criterion of Kind is met, where 0.5 is none.
	Confidence float64 `json:"confidence"`

	// waveformKind is the artifact class that the waveform indicates. It differs from Kind if
	// the topography could not be tested; a reference channel can then confirm it.
	waveformKind Kind
	hasHeartbeat bool // the component contains QRS complexes, whatever its Kind
}

// Decomposition holds the independent components of a recording. Their statistics come from TrainingSet.
type Decomposition struct {
	*biosignal.Recording
	TrainingSet *biosignal.TrainingSet
	// Both are [components x channels]. Row i of Unmixing is the spatial filter of component i,
	// and row i of Patterns is its topography (a column of the mixing matrix).
	Unmixing, Patterns *mat.Dense
	Means              []float64 // per channel
	// Unfiltered is true if Unmixing was fitted to the unfiltered recording, so that line noise has separate components.
	Unfiltered bool

	// Classify sets the following fields.
	Activations series.Block // [components x training samples], with unit power
	Spectra     biosignal.Spectra
	Labels      []Label
	Modality    Kind // Brain (EEG, MEG), Heart (ECG) or Muscle (EMG); Other if it may be ECG or EMG

	layout *sensorLayout
	blinks *blinkTrain // nil if there are none
}

// Classify rescales the components to unit power on the training set, computes their features, and labels them.
func (d *Decomposition) Classify(ctx context.Context) error {
	x, channels := d.TrainingSet.Block, d.Info().Channels
	kernel.ZeroOutOfRange(x, math.MaxFloat32)
	d.Activations = series.NewBlock(d.Unmixing.RawMatrix().Rows, x.Cols)
	kernel.MatMul(d.Activations, dense.ToFloat32(d.Unmixing), x)
	scales := make([]float64, d.Activations.Rows) // the fit normalized the power with the drift included
	for k := range scales {
		scales[k] = math.Sqrt(kernel.Energy(d.Activations.Row(k))/float64(x.Cols) + kernel.Epsilon)
		kernel.Scale(kernel.RowView(d.Activations, k), float32(1/scales[k]))
	}
	d.Unmixing, d.Patterns = mat.DenseCopyOf(d.Unmixing), mat.DenseCopyOf(d.Patterns)
	dense.ScaleRows(d.Unmixing, func(k int) float64 { return 1 / scales[k] })
	dense.ScaleRows(d.Patterns, func(k int) float64 { return scales[k] })
	fftSize := stft.NearestFFTSize(1.5 * d.TrainingSet.Rate)
	d.Spectra, d.Labels = biosignal.ComputeWelchPSD(d.Activations, d.TrainingSet.Rate, fftSize, fftSize), make([]Label, d.Activations.Rows)
	d.layout = d.newSensorLayout()
	features := make([]componentFeatures, len(d.Labels))
	err := parallel.TryFor(ctx, len(d.Labels), func(_, k int) error {
		if d.isTooShort() {
			d.Labels[k] = Label{Kind: Other, Evidence: "the recording is too short to classify"}
			return nil
		}
		f := &features[k]
		f.waveformFeatures = computeWaveformFeatures(d.Activations.Row(k), d.Spectra, k, &octaveFilterBank{sampleRate: d.TrainingSet.Rate})
		f.topographyFeatures = d.layout.computeTopographyFeatures(d.Patterns.RawRowView(k), f.blinks, f.beats, d.TrainingSet.Signal)
		d.Labels[k] = f.classify()
		d.Labels[k].hasHeartbeat = f.testQRS().score() > minConfidence
		return nil
	})
	if err != nil {
		return err
	}
	d.labelBlinkLockedComponents(features)
	if d.Unfiltered && len(d.LineFrequenciesHz) > 0 {
		err = d.labelLineNoise(ctx)
	}
	d.inferModality(channels, features)
	return err
}

func (d *Decomposition) newSensorLayout() *sensorLayout {
	channels := d.Info().Channels
	l := &sensorLayout{channels: channels, variances: make([]float64, len(channels))}
	for c, channel := range channels {
		l.variances[c] = mat.Dot(d.Patterns.ColView(c), d.Patterns.ColView(c))
		switch kind := montage.InferKind(channel); {
		case l.variances[c] == 0 || kind == series.EMG:
		case kind == series.EOG:
			l.eog = append(l.eog, c)
		case kind == series.ECG:
			l.ecg = append(l.ecg, c)
		default:
			l.scalp = append(l.scalp, c)
		}
	}
	l.head = headmodel.New(channels, l.scalp)
	return l
}

// labelBlinkLockedComponents extends the label of the clearest blink component to those that consist largely of the same
// blinks. The eyelids and the eyeballs move differently, so ICA may split a blink into parts that fit no source alone.
func (d *Decomposition) labelBlinkLockedComponents(features []componentFeatures) {
	const maxBlinkPartResidual = 0.5 // a part of a blink is still mostly periocular, unlike the visual response to it
	primary, maxLockedFraction := -1, 0.0
	for k, f := range features {
		if d.Labels[k].waveformKind == Eyes && f.scoreBlinks() > minConfidence && f.blinks.lockedFraction > maxLockedFraction {
			primary, maxLockedFraction = k, f.blinks.lockedFraction
		}
	}
	if d.blinks = nil; primary < 0 {
		return
	}
	d.blinks = &blinkTrain{primary, features[primary].blinks.peakIndices}
	for k, label := range d.Labels {
		if k == primary || slices.Contains(Kinds(), label.Kind) || features[k].fit.Eyes > maxBlinkPartResidual {
			continue
		}
		lockedFraction := describeEvents(d.Activations.Row(k), d.blinks.peakIndices, &octaveFilterBank{sampleRate: d.TrainingSet.Rate}).lockedFraction
		if score := minLockedFraction.scoreAbove(lockedFraction); score > minConfidence {
			d.Labels[k].Kind, d.Labels[k].Confidence, d.Labels[k].waveformKind = d.Labels[primary].Kind, min(score, d.Labels[primary].Confidence), Eyes
			d.Labels[k].Evidence = fmt.Sprintf("%.0f%% of its power is time-locked to the peaks of component %d", 100*lockedFraction, primary+1)
		}
	}
}

// isTooShort reports whether the training set is too short to contain enough blinks and heartbeats,
// or has too few samples for the number of components.
func (d *Decomposition) isTooShort() bool {
	const minSeconds, minSamplesPerComponent = 8, 10
	return float64(d.TrainingSet.Cols) < minSeconds*d.TrainingSet.Rate || d.TrainingSet.Cols < minSamplesPerComponent*len(d.Labels)
}

// labelLineNoise labels the components in which line noise has more power than all other activity above 1 Hz.
func (d *Decomposition) labelLineNoise(ctx context.Context) error {
	lineNoise, err := d.sampleLineNoise(ctx, d.applySpatialFilters(d.Unmixing))
	for k := range lineNoise.Rows {
		if power := kernel.Energy(lineNoise.Row(k)) / float64(lineNoise.Cols); power > 1 {
			d.Labels[k] = Label{Kind: LineNoise, Confidence: power / (1 + power), waveformKind: LineNoise, Evidence: fmt.Sprintf("%.0f%% of its power is line noise at %.0f Hz", 100*power/(1+power), d.LineFrequenciesHz[0])}
		}
	}
	return err
}

// sampleLineNoise returns the line noise of r in three short, evenly spaced chunks.
func (d *Decomposition) sampleLineNoise(ctx context.Context, r series.Reader) (series.Signal, error) {
	const chunkCount, chunkSeconds = 3, 2
	return subsample.NewLeadingBlocks(chunkCount, int(chunkSeconds*r.Info().Rate), r.Info().Frames).Load(ctx, d.EstimateLineNoise(r))
}

// isArtifact reports whether kind is an artifact for the recording's modality.
func (d *Decomposition) isArtifact(kind Kind) bool {
	return slices.Contains(Kinds(), kind) && kind != d.Modality && (d.Modality != Other || kind != Heart && kind != Muscle)
}

// inferModality sets d.Modality from the channel types, or else from the most frequent waveform. ECG and EMG
// contain no brain activity to protect, so there the waveform alone labels Heart and Muscle, and the rest is Other.
func (d *Decomposition) inferModality(channels []series.Channel, features []componentFeatures) {
	counts := map[Kind]int{}
	for _, label := range d.Labels {
		counts[cmp.Or(label.waveformKind, label.Kind)]++
	}
	switch d.Modality = Brain; {
	case biosignal.IsEEGOrMEG(channels):
	case 2*biosignal.CountChannels(channels, series.EMG) > len(channels):
		d.Modality = Muscle
	case 2*biosignal.CountChannels(channels, series.ECG) > len(channels):
		d.Modality = Heart
	case 2*counts[Heart] >= len(d.Labels):
		d.Modality = Other
	case counts[Muscle] > 2*(counts[Brain]+counts[Eyes]) && 2*counts[Muscle] >= len(d.Labels):
		d.Modality = Muscle
	}
	for k, label := range d.Labels {
		if d.Modality != Brain && label.Kind != LineNoise && !d.isTooShort() {
			d.Labels[k] = features[k].classifyByWaveform()
		}
	}
}

// correlateInBand returns the correlation of a and b in the band where kind (Eyes or Heart) is most prominent.
func correlateInBand(bank *octaveFilterBank, kind Kind, a, b []float32) float64 {
	bandHz := map[Kind][2]float64{Eyes: {0.5, 8}, Heart: {qrsLowHz, qrsHighHz}}[kind]
	a, b = bank.applyBandPass(a, bandHz[0], bandHz[1]), bank.applyBandPass(b, bandHz[0], bandHz[1])
	peakToPeak := func(x []float32) float32 { low, high, _ := kernel.MinMaxSum(x); return max(high-low, 1e-30) }
	kernel.Scale(kernel.RowVector(b), 1/peakToPeak(b))
	return kernel.Dot(a, b) / math.Sqrt(kernel.Energy(a)*kernel.Energy(b)+kernel.Epsilon)
}
