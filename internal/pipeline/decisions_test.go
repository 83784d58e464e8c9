package pipeline

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/inapplicable"
	"github.com/bss/bss/internal/separator/cacgmm"
	"github.com/bss/bss/internal/separator/instantaneous"
)

// newCandidate returns a candidate with a source of each predicted SIR, in dB. A negative SIR makes a noise-only output.
func newCandidate(status quality.Status, sirs ...float64) *Candidate {
	c := &Candidate{Separator: &cacgmm.Model{}, Quality: quality.Report{Status: status}}
	for _, sir := range sirs {
		c.Quality.Sources = append(c.Quality.Sources, quality.Source{PredictedSIR: max(sir, 0), NoiseOnly: sir < 0})
	}
	return c
}

// newAudioFeatures returns the features of four channels of audio, with crosstalk left by the baseline, as modified by edit.
func newAudioFeatures(edit func(f *features)) *features {
	f := &features{isAudio: true, countsSources: true, rank: 4, hasReducibleCrosstalk: true, baselineSourceCount: 4, baselineSIRDB: 10, microphoneCount: 4}
	edit(f)
	return f
}

func TestNeedsSpatialMethod(t *testing.T) {
	for name, c := range map[string]struct {
		edit     func(f *features)
		expected bool
	}{
		"crosstalk is left":                   {func(*features) {}, true},
		"no crosstalk is left":                {func(f *features) { f.hasReducibleCrosstalk = false }, false},
		"convolutive mixing is requested":     {func(f *features) { f.hasReducibleCrosstalk, f.ConvolutiveOnly = false, true }, true},
		"convolutive mixing is detected":      {func(f *features) { f.isConvolutive, f.baselineIsClean = true, true }, true},
		"detected, but ruled out":             {func(f *features) { f.isConvolutive, f.InstantaneousOnly = true, true }, false},
		"detected, but a rule is named":       {func(f *features) { f.isConvolutive, f.Method.IsExplicit = true, true }, false},
		"too many microphones":                {func(f *features) { f.hasTooManyMicrophones = true }, false},
		"not audio":                           {func(f *features) { f.countsSources = false }, false},
		"not audio, but convolutive":          {func(f *features) { f.countsSources, f.isConvolutive = false, true }, true},
		"instantaneous mixing is requested":   {func(f *features) { f.InstantaneousOnly = true }, false},
		"the same, underdetermined":           {func(f *features) { f.InstantaneousOnly, f.SourceCount = true, 5 }, true},
		"a source moved":                      {func(f *features) { f.isPiecewiseSeparable = true }, false},
		"the matrix is as clean as masks":     {func(f *features) { f.baselineIsClean = true }, false},
		"the same, with late crosstalk":       {func(f *features) { f.baselineIsClean, f.hasLateCrosstalk = true, true }, true},
		"more usable sources than masks keep": {func(f *features) { f.baselineSourceCount, f.baselineSIRDB = 16, 16 }, false},
		"as many, but not usable":             {func(f *features) { f.baselineSourceCount = 16 }, true},
	} {
		if got := newAudioFeatures(c.edit).needsSpatialMethod(); got != c.expected {
			t.Errorf("%s: got %v, expected %v", name, got, c.expected)
		}
	}
}

func TestMethodTableSelectsRows(t *testing.T) {
	cleanMasks, poorMasks := newCandidate(quality.Separated, 25, 25), newCandidate(quality.Doubtful, 25, 9)
	uncertainMasks, singleSpeaker := newCandidate(quality.Separated, 25, 25), newCandidate(quality.Doubtful, 5, 5)
	uncertainMasks.count.mayBeTooLow, singleSpeaker.count.isSingleSpeaker = true, true
	takeTurns := func(f *features) { f.speakerCount, f.isConvolutive = 2, true }
	for name, c := range map[string]struct {
		edit     func(f *features)
		best     *Candidate // after the first row that applies
		expected []string
	}{
		"stereo with three directions": {func(f *features) { f.microphoneCount, f.panDirectionCount, f.speakerCount = 2, 3, 3 }, poorMasks, []string{"panning masks"}},
		"stereo with two directions":   {func(f *features) { f.microphoneCount, f.panDirectionCount = 2, 2 }, nil, nil},
		"turns in noise":               {func(f *features) { takeTurns(f); f.noiseFraction = 0.01 }, cleanMasks, []string{"speaker masks"}},
		"turns without noise":          {takeTurns, cleanMasks, []string{"speaker masks", "speaker filters"}},
		"turns that masks fail on":     {takeTurns, poorMasks, []string{"speaker masks", "music filters"}},
		"turns of uncertain count":     {takeTurns, uncertainMasks, []string{"speaker masks", "music filters"}},
		"turns without delays":         {func(f *features) { f.speakerCount = 2 }, poorMasks, []string{"speaker masks"}},
		"more turns than microphones":  {func(f *features) { takeTurns(f); f.speakerCount = 5 }, poorMasks, []string{"speaker masks"}},
		"turns, linear":                {func(f *features) { takeTurns(f); f.LinearOnly = true }, poorMasks, []string{"speaker filters"}},
		"turns in a table":             {func(f *features) { takeTurns(f); f.isAudio = false }, poorMasks, []string{"speaker filters"}},
		"overlap":                      {func(f *features) { f.isConvolutive = true }, poorMasks, []string{"overlap filters"}},
		"overlap with a late echo":     {func(f *features) { f.hasDelayedCrosstalk = true }, poorMasks, []string{"overlap filters"}},
		"overlap, underdetermined":     {func(f *features) { f.isConvolutive, f.SourceCount = true, 5 }, poorMasks, []string{"underdetermined masks"}},
		"overlap from two directions":  {func(f *features) { f.isConvolutive, f.directionCount = true, 2 }, cleanMasks, []string{"guided filters"}},
		"the same, in stereo":          {func(f *features) { f.isConvolutive, f.directionCount, f.microphoneCount = true, 2, 2 }, cleanMasks, []string{"overlap filters"}},
		"more directions than filters": {func(f *features) { f.isConvolutive, f.directionCount = true, 5 }, poorMasks, []string{"overlap filters", "direction masks"}},
		"more directions than turns":   {func(f *features) { takeTurns(f); f.directionCount, f.noiseFraction = 3, 0.01 }, cleanMasks, []string{"speaker masks", "guided filters"}},
		"one speaker":                  {func(f *features) { f.isConvolutive = true }, singleSpeaker, []string{"overlap filters", "denoising masks"}},
		"one speaker, two requested":   {func(f *features) { f.isConvolutive, f.SourceCount = true, 2 }, singleSpeaker, []string{"overlap filters"}},
	} {
		var got []string
		var best *Candidate
		for _, m := range methods {
			if m.family == spatialFamily && m.applies(newAudioFeatures(c.edit), best) {
				got, best = append(got, m.name), c.best
			}
		}
		if !slices.Equal(got, c.expected) {
			t.Errorf("%s: got %q, expected %q", name, got, c.expected)
		}
	}
}

func TestBiosignalIsHighPassedUnlessItIsACleanMixture(t *testing.T) {
	newMatrix := func(status quality.Status, sirs ...float64) *Candidate {
		c := newCandidate(status, sirs...)
		c.Solution = new(instantaneous.Solution)
		return c
	}
	for name, c := range map[string]struct {
		f                        features
		baseline                 *Candidate
		fitsBaseline, highPasses bool
	}{
		"not a biosignal":       {features{}, newMatrix(quality.Failed, 1, 1), true, false},
		"a cap of electrodes":   {features{isBiosignal: true}, nil, false, true},
		"assumed":               {features{isBiosignal: true, mayBeCleanMixture: true, AssumeBiosignal: true}, nil, false, true},
		"separated":             {features{isBiosignal: true, mayBeCleanMixture: true, hasLineNoise: true}, newMatrix(quality.Separated, 30, 30), true, false},
		"usable":                {features{isBiosignal: true, mayBeCleanMixture: true}, newMatrix(quality.Doubtful, 12, 30), true, false},
		"usable, line noise":    {features{isBiosignal: true, mayBeCleanMixture: true, hasLineNoise: true}, newMatrix(quality.Doubtful, 12, 30), true, true},
		"not usable":            {features{isBiosignal: true, mayBeCleanMixture: true}, newMatrix(quality.Doubtful, 3, 30), true, true},
		"separated by filters":  {features{isBiosignal: true, mayBeCleanMixture: true}, newCandidate(quality.Separated, 30, 30), true, false},
		"convolutive requested": {features{ConvolutiveOnly: true}, nil, false, false},
	} {
		if fitsBaseline, highPasses := c.f.needsBaseline(nil), c.f.needsHighPassedMatrix(c.baseline); fitsBaseline != c.fitsBaseline || highPasses != c.highPasses {
			t.Errorf("%s: baseline %v and high-pass %v, expected %v and %v", name, fitsBaseline, highPasses, c.fitsBaseline, c.highPasses)
		}
	}
}

func TestReplacesAppliesEachCriterion(t *testing.T) {
	separated := func(sirs ...float64) *Candidate { return newCandidate(quality.Separated, sirs...) }
	doubtful := func(sirs ...float64) *Candidate { return newCandidate(quality.Doubtful, sirs...) }
	distorted := separated(35, 35)
	distorted.Quality.AddDiagnostic(quality.Diagnostic{Cause: quality.Distorted})
	for name, c := range map[string]struct {
		challenger, incumbent *Candidate
		required              criterion
		expected              bool
	}{
		"no incumbent":                     {doubtful(1), nil, never, true},
		"never":                            {separated(40, 40), doubtful(1, 1), never, false},
		"always":                           {doubtful(1, 1), separated(40, 40), always, true},
		"4 dB better":                      {doubtful(14, 14), doubtful(10, 10), clearlyBetter, true},
		"2 dB better":                      {doubtful(12, 12), doubtful(10, 10), clearlyBetter, false},
		"better only above the limit":      {separated(80, 80), separated(40, 40), clearlyBetter, false},
		"better by dropping a source":      {separated(35, 35), separated(16, 16, 16), clearlyBetter, false},
		"favoured, but drops a source":     {separated(35, 35), separated(16, 16, 16), notClearlyWorse, false},
		"drops an output that is mixed":    {separated(35, 35), doubtful(9, 9, 9), clearlyBetter, true},
		"drops a noise-only output":        {separated(35, 35), doubtful(25, 25, -1), clearlyBetter, true},
		"favoured, 2 dB worse":             {doubtful(10, 10), doubtful(12, 12), notClearlyWorse, true},
		"favoured, 4 dB worse":             {doubtful(10, 10), doubtful(14, 14), notClearlyWorse, false},
		"filters tie with masks":           {doubtful(21, 10), doubtful(35, 10), notWorseBelowMaskLimit, true},
		"filters are worse than masks":     {doubtful(35, 9), doubtful(21, 10), notWorseBelowMaskLimit, false},
		"more outputs, and better":         {doubtful(12, 12, 12), doubtful(11, 11), separatesMoreSources, true},
		"more outputs, but worse":          {doubtful(18, 18, 5), doubtful(14, 14), separatesMoreSources, false},
		"better, but no more outputs":      {separated(20, 20), doubtful(14, 14), separatesMoreSources, false},
		"better by distorting a source":    {distorted, doubtful(10, 10), clearlyBetter, false},
		"worse, but undistorted":           {doubtful(10, 10), distorted, clearlyBetter, true},
		"undistorted, but not usable":      {doubtful(3, 3), distorted, clearlyBetter, false},
		"clean filters":                    {separated(21, 21), separated(35, 35), clean, true},
		"filters with one output at 19":    {separated(35, 19), separated(21, 21), clean, false},
		"a table, better but doubtful":     {doubtful(14, 14), doubtful(5, 5), separatedAndClearlyBetter, false},
		"a table, better and separated":    {separated(18, 18), doubtful(5, 5), separatedAndClearlyBetter, true},
		"a table, separated but no better": {separated(18, 18), doubtful(17, 17), separatedAndClearlyBetter, false},
	} {
		if got := c.challenger.replaces(c.incumbent, c.required); got != c.expected {
			t.Errorf("%s: got %v, expected %v", name, got, c.expected)
		}
	}
}

func TestCriterionOverBaselineAndItsDiagnostic(t *testing.T) {
	for name, c := range map[string]struct {
		edit        func(f *features)
		expected    criterion
		isDiagnosed bool // if the matrix is kept
	}{
		"instantaneous":         {func(*features) {}, clearlyBetter, false},
		"convolutive":           {func(f *features) { f.isConvolutive = true }, notClearlyWorse, false},
		"underdetermined":       {func(f *features) { f.SourceCount = 5 }, notClearlyWorse, false},
		"convolutive and noisy": {func(f *features) { f.isConvolutive, f.isNoisy = true, true }, always, true},
		"ruled out":             {func(f *features) { f.isConvolutive, f.InstantaneousOnly = true, true }, never, true},
		"a table":               {func(f *features) { f.isConvolutive, f.countsSources = true, false }, separatedAndClearlyBetter, true},
		"too many microphones":  {func(f *features) { f.hasTooManyMicrophones = true }, clearlyBetter, true},
	} {
		f, matrix := newAudioFeatures(c.edit), newCandidate(quality.Doubtful, 10, 10)
		f.diagnoseMixingModel(matrix)
		got, isDiagnosed := f.criterionOverBaseline(&Candidate{IsConvolutive: true}), matrix.Quality.HasDiagnostic(quality.ConvolutiveMixing)
		if got != c.expected || isDiagnosed != c.isDiagnosed {
			t.Errorf("%s: criterion %d and diagnostic %v, expected %d and %v", name, got, isDiagnosed, c.expected, c.isDiagnosed)
		}
	}
}

func TestPickStrongestOutputsPrefersSpeechToNoise(t *testing.T) {
	outputs := []quality.Source{{Power: 9, NoiseOnly: true}, {Power: 5, NoiseFraction: 0.5}, {Power: 1}, {Power: 2}}
	for count, expected := range [][]int{nil, {3}, {2, 3}, {1, 2, 3}, {0, 1, 2, 3}, {0, 1, 2, 3}} {
		if got := pickStrongestOutputs(outputs, count); !slices.Equal(got, expected) {
			t.Errorf("%d outputs: got %v, expected %v", count, got, expected)
		}
	}
}

func TestDiagnoseCountReconcilesTheEstimates(t *testing.T) {
	for name, c := range map[string]struct {
		outputCount, requestedCount int
		estimate                    countEstimate
		expected                    bool
	}{
		"all agree":                     {2, 2, countEstimate{sourceCount: 2}, false},
		"no estimate":                   {2, 0, countEstimate{}, false},
		"more requested than outputs":   {2, 3, countEstimate{}, true},
		"more requested than estimated": {3, 3, countEstimate{sourceCount: 2}, true},
		"more estimated than outputs":   {2, 0, countEstimate{sourceCount: 3}, true},
		"a single source":               {1, 0, countEstimate{sourceCount: 1}, true},
		"uncertain":                     {2, 0, countEstimate{sourceCount: 2, mayBeTooLow: true}, true},
		"uncertain, but requested":      {2, 2, countEstimate{sourceCount: 2, mayBeTooLow: true}, false},
	} {
		candidate := newCandidate(quality.Separated, slices.Repeat([]float64{25}, c.outputCount)...)
		candidate.count = c.estimate
		if candidate.diagnoseCount(c.outputCount, c.requestedCount); candidate.Quality.HasDiagnostic(quality.SourceCount) != c.expected {
			t.Errorf("%s: got %v, expected a diagnostic: %v", name, candidate.Quality.Diagnostics, c.expected)
		}
	}
}

func TestFitFamilySkipsOnlyInapplicableMethods(t *testing.T) {
	defer func(table []method) { methods = table }(methods)
	fitted, tooShort := newCandidate(quality.Separated, 30, 30), inapplicable.Errorf("too short")
	for name, c := range map[string]struct {
		fitErrors []error
		expected  error
	}{
		"one is inapplicable":     {[]error{tooShort, nil}, nil},
		"all are inapplicable":    {[]error{tooShort, inapplicable.Err}, tooShort},
		"a read fails":            {[]error{io.ErrUnexpectedEOF, nil}, io.ErrUnexpectedEOF},
		"a read fails afterwards": {[]error{nil, io.ErrUnexpectedEOF}, io.ErrUnexpectedEOF},
	} {
		methods = nil
		for _, fitErr := range c.fitErrors {
			methods = append(methods, method{
				applies: func(*features, *Candidate) bool { return true },
				fit:     func(*selection, context.Context) (*Candidate, error) { return fitted, fitErr },
			})
		}
		if best, err := new(selection).fitFamily(t.Context(), matrixFamily, nil); !errors.Is(err, c.expected) || (best == fitted) != (c.expected == nil) {
			t.Errorf("%s: got candidate %v and error %v, expected error %v", name, best, err, c.expected)
		}
	}
}

func TestCloseMicrophoneDecisions(t *testing.T) {
	for name, c := range map[string]struct {
		edit                          func(f *features)
		isTested, isFitted, isCertain bool
	}{
		"a band":                         {func(f *features) { f.isConvolutive, f.closeMicrophoneCount, f.meanDominance = true, 4, 0.25 }, true, true, true},
		"a concert, not seen as a room":  {func(f *features) { f.closeMicrophoneCount, f.meanDominance = 4, 0.4 }, true, true, true},
		"a wide pair":                    {func(f *features) { f.microphoneCount, f.closeMicrophoneCount, f.meanDominance = 2, 2, 0.35 }, true, true, false},
		"a spaced array":                 {func(f *features) { f.isConvolutive, f.closeMicrophoneCount, f.meanDominance = true, 2, 0.04 }, true, false, false},
		"a noisy instantaneous mixture":  {func(f *features) { f.instantaneousCrosstalk = 0.1 }, false, false, false},
		"a weak instantaneous mixture":   {func(f *features) { f.hasReducibleCrosstalk, f.instantaneousCrosstalk = false, 0.004 }, false, false, false},
		"instantaneous mixing requested": {func(f *features) { f.isConvolutive, f.InstantaneousOnly = true, true }, false, false, false},
		"more sources than microphones":  {func(f *features) { f.isConvolutive, f.SourceCount = true, 5 }, false, false, false},
		"stated by the user":             {func(f *features) { f.CloseMicrophones = true }, true, true, true},
	} {
		f := newAudioFeatures(c.edit)
		if got, expected := [3]bool{f.needsDominanceTest(), f.needsBleedRemoval(nil), f.rulesOutArray()}, [3]bool{c.isTested, c.isFitted, c.isCertain}; got != expected {
			t.Errorf("%s: tested, fitted, certain = %v, expected %v", name, got, expected)
		}
	}
}
