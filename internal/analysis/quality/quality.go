// Package quality estimates the quality of a separation blindly, without reference sources.
//
// It predicts the signal-to-interference ratio (SIR) of each output from its statistical dependence on the
// other outputs over the whole recording: in the time domain, in STFT phase, and in band power while its
// source is inactive. The null distributions come from the same outputs, shifted against each other in time.
//
// It also measures what the outputs lost: the residual of the input that none holds, and the distortion of each.
//
// Crosstalk is always a fraction of an output's power, so the SIR is -10 log10(crosstalk) dB.
package quality

import (
	"cmp"
	"context"
	"math"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/blockpool"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/stat"
)

// Case is a separation to evaluate.
type Case struct {
	// Outputs are the separated signals as they would be written. If nil, only Fit is analyzed.
	Outputs series.Reader
	// Microphones, for audio, holds the reference channel of each output.
	Microphones series.Reader
	// Input, if not nil, replaces Microphones, and adds the measurement of what the outputs lost. It holds all
	// usable microphones, and References has the index among them of each output's reference channel.
	Input      series.Reader
	References []int
	// Filtered means that the outputs come from convolutive filters or time-frequency masks, not from instantaneous unmixing.
	Filtered bool
	// IsLinear means that filters do the separation, and that any masks only suppress what they leave.
	IsLinear bool
	// HintSamples are sample indices at which a rarely active source may be active.
	HintSamples []int
	Origin      int // added to the sample indices in diagnostics
	Fit         *Fit
}

// Fit describes the estimation of a fixed unmixing matrix. Its slices have one element per output.
type Fit struct {
	// TrainingSet is free of bad segments. The outputs are Unmixing x TrainingSet.
	TrainingSet, Unmixing series.Block
	HasSpectrum           bool                       // TrainingSet is audio, in contiguous blocks
	SampleAt              func(fraction float64) int // maps a fraction of TrainingSet's length to a sample index of the signal
	Info                  series.Info
	// SamplingCrosstalk is the crosstalk due to sampling error. It is nil if the matrix was fitted to other data.
	SamplingCrosstalk []float64
	Contrast          []float64 // if nil, it is measured on the outputs
	// HasTimeStructure marks the outputs that a spectrum or a changing variance identifies, even if they are Gaussian. It may be nil.
	HasTimeStructure []bool
	Converged        bool
	// For audio: the interference-to-target power ratio at each output's reference channel, and the
	// output power that results from noise of unit power in each channel.
	InterferenceRatios, NoiseGains []float64
}

// outputStats accumulates the test results for one output.
type outputStats struct {
	Source
	crosstalk             float64 // the largest that any test detected
	undetectableCrosstalk float64 // the crosstalk that the tests could have missed
	transient             transientCrosstalk
	hasDelayedCrosstalk   bool    // it leaks into another output with a delay of up to a second
	misassignedPower      float64 // the fraction of its power that probably belongs to another output
	hasCloseMicrophone    bool    // the levels of onsets identify its source
	hasTimeStructure      bool    // see Fit
	attenuationDB         float64 // level below the output of max power; audio only
	powerFraction         float64 // of the power of all evaluated outputs
	index                 int     // among all evaluated outputs
	duplicates            []int   // indices of the earlier outputs whose spectrogram envelopes correlate with it
}

func (o outputStats) isLowLevel() bool { return o.attenuationDB > lowLevelDB }

func (o outputStats) isBuried() bool {
	return o.attenuationDB > buriedDB && 10*math.Log10(o.InterferenceRatio) > buriedDB
}

// recordCrosstalk merges in the result of one test, keeping the maximum of each quantity.
func (o *outputStats) recordCrosstalk(crosstalk float64, transient transientCrosstalk, dependence float64) {
	o.crosstalk, o.Dependence = max(o.crosstalk, crosstalk), max(o.Dependence, min(dependence, 1))
	if transient.crosstalk > o.transient.crosstalk {
		o.transient = transient
	}
}

// Evaluate runs the dependence tests that apply to c, and returns the status, diagnostics and predicted SIRs.
func (c Case) Evaluate(ctx context.Context) (Report, error) {
	info := c.info()
	stats := make([]outputStats, len(info.Channels))
	report := Report{stats: stats, input: c}
	if c.Fit != nil {
		c.Fit.analyzeTrainingSet(stats)
	}
	if c.Outputs != nil && (c.Fit == nil || MayBeAudio(info)) {
		if err := c.confirmTransients(ctx, stats); err != nil {
			return report, err
		}
		var err error
		if report.residuals, err = c.analyzeExcerpts(ctx, stats); err != nil {
			return report, err
		}
	}
	return report.SelectOutputs(series.Indices(len(stats))), ctx.Err()
}

func (c Case) info() series.Info {
	if c.Outputs != nil {
		return c.Outputs.Info()
	}
	info := c.Fit.Info
	info.Channels = make([]series.Channel, c.Fit.Unmixing.Rows)
	return info
}

// MayBeAudio reports whether a signal is audio, or could be the audio of a few microphones stored as a table.
func MayBeAudio(info series.Info) bool {
	const maxTableMicrophones = 8
	isLongEnough := info.Frames >= stft.NearestFFTSize(preprocess.SampleRateOrDefault(info))
	if info.Audio {
		return isLongEnough && len(info.Channels) <= spatial.MaxMicrophones
	}
	return isLongEnough && len(info.Channels) <= maxTableMicrophones && preprocess.SampleRateOrDefault(info) >= analysisRateHz
}

// confirmTransients discards each transient crosstalk interval that the STFT of that interval does not confirm.
// Two instruments that play the same note are correlated too, but only in a few frequency bins.
func (c Case) confirmTransients(ctx context.Context, stats []outputStats) error {
	const maxSampleCount = 1 << 17
	for i := range stats {
		transient := &stats[i].transient
		if transient.crosstalk == 0 {
			continue
		}
		sampleCount := min(max(transient.To-transient.From, stft.MinSampleCount), maxSampleCount)
		y := series.NewBlock(len(stats), sampleCount)
		if err := cmp.Or(ctx.Err(), fir.ReadFinite(c.Outputs, y, min((transient.From+transient.To-sampleCount)/2, c.Outputs.Info().Frames-sampleCount))); err != nil {
			return err
		}
		kernel.SetRowNorms(y, float32(math.Sqrt(float64(sampleCount))))
		binStats := newSampleStats(y.Rows)
		binStats.testsPerPair = 1.0 / windowCount // a confirmation needs a less strict critical value
		if binStats.testSTFTBins(subsampleSTFT(y, 1)); binStats.crosstalk[i] == 0 {
			*transient = transientCrosstalk{}
		}
	}
	return nil
}

// analyzeTrainingSet fills stats from the outputs on the training set.
func (f *Fit) analyzeTrainingSet(stats []outputStats) {
	// Retest a marginal detection on 4 times the samples, which doubles the test statistic of true crosstalk only.
	timeStats := f.computeSampleStats(1)
	if timeStats.maxSignificance > 0 && 20*math.Log10(timeStats.maxSignificance) < marginDB {
		timeStats = f.computeSampleStats(4)
	}
	timeStats.copyTo(stats, true)
	for i := range stats {
		if f.SamplingCrosstalk != nil {
			stats[i].undetectableCrosstalk, stats[i].NonGaussianity = f.SamplingCrosstalk[i], timeStats.contrast[i]
		}
		if f.Contrast != nil {
			stats[i].NonGaussianity = f.Contrast[i]
		}
		stats[i].hasTimeStructure = f.HasTimeStructure != nil && f.HasTimeStructure[i]
		if f.TrainingSet.Cols < blockCount*runLength/2 { // too few samples to estimate the standard error
			stats[i].undetectableCrosstalk = max(stats[i].undetectableCrosstalk, float64(2*len(stats))/float64(f.TrainingSet.Cols))
		}
		if f.InterferenceRatios != nil {
			stats[i].InterferenceRatio = f.InterferenceRatios[i]
		}
	}
}

// computeSampleStats tests sampleMultiplier times the default number of samples.
func (f *Fit) computeSampleStats(sampleMultiplier int) sampleStats {
	unmix := func(z series.Block) series.Block {
		defer blockpool.Release(&z)
		y := blockpool.Get(f.Unmixing.Rows, z.Cols)
		kernel.MatMul(y, f.Unmixing, z)
		return y
	}
	s := analyzeSamples(unmix(subsampleRuns(f.TrainingSet, sampleMultiplier)), f.SampleAt)
	if f.HasSpectrum && f.TrainingSet.Cols >= stft.MinSampleCount {
		s.testSTFTBins(unmix(subsampleSTFT(f.TrainingSet, sampleMultiplier)))
	}
	return s
}

// copyTo stores s in stats. Crosstalk is stored only if isInstantaneous, because these tests detect no other kind.
func (s sampleStats) copyTo(stats []outputStats, isInstantaneous bool) {
	// spuriousCrosstalkSIR, in dB, is the SIR above which a detection is discarded. Independent sources with
	// deterministic structure, such as tones, show that much crosstalk by chance.
	const spuriousCrosstalkSIR = 20
	for i := range stats {
		o := &stats[i]
		o.Kurtosis, o.Nonstationarity = s.kurtosis[i], s.nonstationarity[i]
		if isInstantaneous {
			crosstalk := max(s.crosstalk[i], stat.Mean(s.timeline.crosstalk.RawRowView(i), nil))
			if crosstalkToSIR(crosstalk) > spuriousCrosstalkSIR {
				crosstalk = 0
			}
			o.recordCrosstalk(crosstalk, s.timeline.findTransient(i, MinSeparatedSIR+marginDB), s.dependence[i])
			o.undetectableCrosstalk = s.undetectableCrosstalk[i]
		}
	}
}
