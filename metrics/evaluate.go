package metrics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// Taps is the length, in samples, of the distortion filter that BSS Eval allows between a
// reference and its estimate.
const Taps = 512

// MaxSources is the maximum channel count of the references, and of the estimates, in [Evaluate].
const MaxSources = 128

// Score holds the separation metrics of one reference. SDR, SIR and SAR are those of BSS
// Eval (Vincent, Gribonval and Févotte, 2006), and SISDR is that of Le Roux et al. (2019).
// For multichannel sources they are the metrics for spatial images (Vincent et al., 2007), whose SDR
// allows no distortion filter. All are undefined for a reference that has no estimate.
type Score struct {
	// Estimate is the zero-based index of the estimate matched with the reference.
	// It is -1 if the reference is silent or unmatched.
	Estimate int      `json:"-"`
	SDR      Decibels `json:"sdr_db"`    // signal-to-distortion ratio
	ISR      Decibels `json:"isr_db"`    // image-to-spatial-distortion ratio; only for spatial images
	SIR      Decibels `json:"sir_db"`    // signal-to-interference ratio; undefined with a single reference
	SAR      Decibels `json:"sar_db"`    // signal-to-artifacts ratio
	SISDR    Decibels `json:"si_sdr_db"` // scale-invariant SDR: means removed, and a gain instead of a filter
	// Crosstalk is the level of each reference in the estimate, relative to the matched reference.
	Crosstalk []Decibels `json:"crosstalk_db"`
}

// Evaluation is the result of Evaluate.
type Evaluation struct {
	Sources []Score  // one for each reference
	Frames  int      // number of samples compared
	Notes   []string // warnings about excluded data and unreliable scores
}

// Options configures [Evaluate]. The zero value is ready to use.
type Options struct {
	Progress func(bindProgress string, fraction float64) // if not nil, receives the completed fraction of each stage, from 0 to 1
	// Channels is the number of consecutive channels per source; zero means 1. With more than one, the
	// metrics are those for spatial images, and Notes identify a source by the name of its first channel.
	Channels int
}

// Validate returns an [*option.Error] if an option is out of range.
func (o Options) Validate() error {
	if o.Channels < 0 {
		return option.Invalid("channels", "the channel count per source is %d; it must be positive", o.Channels)
	}
	return nil
}

func (o Options) bindProgress(name string) func(fraction float64) {
	return func(fraction float64) {
		if o.Progress != nil {
			o.Progress(name, fraction)
		}
	}
}

// Evaluate matches estimates with references, one to one, and scores each pair. It
// reads both once, in memory that does not depend on their length.
//
// Their channel counts and lengths may differ: only the samples present in all signals are
// compared. Each channel's Offset is ignored, and silent channels are excluded.
func Evaluate(ctx context.Context, references, estimates series.Reader, opts Options) (*Evaluation, error) {
	referenceInfo, estimateInfo, channelsPerSource := references.Info(), estimates.Info(), max(1, opts.Channels)
	if err := cmp.Or(opts.Validate(), checkComparable(referenceInfo, estimateInfo, channelsPerSource)); err != nil {
		return nil, err
	}
	e := &Evaluation{Frames: min(referenceInfo.Frames, estimateInfo.Frames)}
	if referenceInfo.Frames != estimateInfo.Frames {
		e.addNotef("the references have %d samples and the estimates %d: the first %d are compared", referenceInfo.Frames, estimateInfo.Frames, e.Frames)
	}
	referenceCount, stacked := len(referenceInfo.Channels), series.Stack(series.Section(references, 0, e.Frames), estimates)
	c, err := computeCrossSpectra(ctx, stacked, referenceCount, opts.bindProgress("reading"))
	if err != nil {
		return nil, err
	}
	e.Frames -= c.missingSamples
	if e.Frames == 0 {
		return nil, errors.New("nothing to compare: at every sample, some reference or estimate is missing")
	} else if c.missingSamples > 0 {
		e.addNotef("%d samples are missing in at least one signal, and are excluded from all signals", c.missingSamples)
	}
	for range referenceCount / channelsPerSource {
		undefined := undefinedDecibels()
		e.Sources = append(e.Sources, Score{Estimate: -1, SDR: undefined, ISR: undefined, SIR: undefined, SAR: undefined, SISDR: undefined, Crosstalk: slices.Repeat([]Decibels{undefined}, referenceCount/channelsPerSource)})
	}
	names := stacked.Info().Names()
	d := decomposition{references: e.findNonSilentSources("reference", names, c, 0, referenceCount, channelsPerSource), estimates: e.findNonSilentSources("estimate", names, c, referenceCount, len(names), channelsPerSource)}
	if len(d.references) == 0 || len(d.estimates) == 0 {
		return e, nil
	}
	d.loadCorrelations(c)
	if err := d.computeProjections(ctx, opts.bindProgress("scoring")); err != nil {
		return nil, err
	}
	e.computeScores(&d, channelsPerSource > 1)
	e.addWarnings(&d)
	return e, nil
}

func checkComparable(references, estimates series.Info, channelsPerSource int) error {
	switch referenceCount, estimateCount := len(references.Channels), len(estimates.Channels); {
	case min(referenceCount, estimateCount) < 1 || max(referenceCount, estimateCount) > MaxSources:
		return fmt.Errorf("cannot score %d estimates against %d references: each count must be 1 to %d", estimateCount, referenceCount, MaxSources)
	case referenceCount%channelsPerSource != 0 || estimateCount%channelsPerSource != 0:
		return option.Needed("channels", "the references have %d channels and the estimates %d, but both counts must be multiples of the %d channels per source", referenceCount, estimateCount, channelsPerSource)
	case min(references.Frames, estimates.Frames) < 1:
		return fmt.Errorf("nothing to compare: the references have %d samples and the estimates %d", references.Frames, estimates.Frames)
	case references.Rate > 0 && estimates.Rate > 0 && math.Abs(references.Rate/estimates.Rate-1) > 1e-6:
		return fmt.Errorf("the references are sampled at %g Hz, but the estimates at %g Hz", references.Rate, estimates.Rate)
	}
	return nil
}

func (e *Evaluation) addNotef(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// findNonSilentSources groups the signals [from, to) into sources of channelsPerSource channels, and
// returns those with nonzero energy. It adds a note for each silent source.
func (e *Evaluation) findNonSilentSources(kind string, names []string, c *correlator, from, to, channelsPerSource int) (sources []source) {
	activeIndex := 0
	for firstChannel := from; firstChannel < to; firstChannel += channelsPerSource {
		s := source{index: (firstChannel - from) / channelsPerSource, name: names[firstChannel]}
		for k, energy := range c.energy[firstChannel:][:channelsPerSource] {
			if energy > 0 {
				s.channels = append(s.channels, channel{k, firstChannel + k, activeIndex, energy, c.sum[firstChannel+k] / math.Sqrt(energy*float64(e.Frames))})
				s.energy, activeIndex = s.energy+energy, activeIndex+1
			}
		}
		if s.channels == nil {
			e.addNotef("%s %s is silent, and is not scored", kind, s.name)
		} else {
			sources = append(sources, s)
		}
	}
	return sources
}

// computeScores sets e.Sources. The subspace of one reference is contained in that of all references,
// so the energy of each error term is a difference of two projection energies.
func (e *Evaluation) computeScores(d *decomposition, isImage bool) {
	computeRatio := func(signalEnergy, errorEnergy float64) Decibels {
		return Decibels(computeRatioDB(signalEnergy, errorEnergy))
	}
	for i, j := range d.matchEstimates() {
		if j < 0 {
			continue
		}
		reference, estimate := d.references[i], d.estimates[j]
		s, targetEnergy, projectedEnergy := &e.Sources[reference.index], d.targetEnergy[i][j], d.projectedEnergy[j]
		s.Estimate, s.SDR, s.SAR = estimate.index, computeRatio(targetEnergy, estimate.energy-targetEnergy), computeRatio(projectedEnergy, estimate.energy-projectedEnergy)
		if len(d.references) > 1 {
			s.SIR = computeRatio(targetEnergy, projectedEnergy-targetEnergy)
		}
		innerProduct, covariance := d.computeInnerProducts(reference, estimate)
		if isImage {
			s.SDR = computeRatio(reference.energy, reference.energy-2*innerProduct+estimate.energy)
			s.ISR = computeRatio(reference.energy, reference.energy-2*innerProduct+targetEnergy)
		}
		if energyProduct := reference.centredEnergy() * estimate.centredEnergy(); energyProduct > 0 {
			s.SISDR = computeRatio(covariance*covariance, energyProduct-covariance*covariance)
		}
		for k, interferer := range d.references {
			s.Crosstalk[interferer.index] = computeRatio(d.componentEnergy[k][j], d.componentEnergy[i][j])
		}
	}
}

// addWarnings notes unmatched references, duplicate references and overfitting of the distortion filters.
func (e *Evaluation) addWarnings(d *decomposition) {
	for i, a := range d.references {
		if e.Sources[a.index].Estimate < 0 {
			e.addNotef("no estimate is left for reference %s", a.name)
		}
		if k := slices.IndexFunc(d.references[:i], func(b source) bool { return d.isDuplicate(a, b) }); k >= 0 {
			e.addNotef("references %s and %s are the same signal, so neither counts as interference with the other", d.references[k].name, a.name)
		}
	}
	const minSamplesPerTap = 10
	if tapCount := d.referenceChannelCount * Taps; e.Frames < minSamplesPerTap*tapCount {
		e.addNotef("%d samples are too few to fit %d filter taps: the distortion filters overfit, so SI-SDR is more reliable than SDR, SIR and SAR", e.Frames, tapCount)
	}
}
