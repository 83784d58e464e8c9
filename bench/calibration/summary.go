package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/series"
)

// poorSIR is the minimum SIR, in dB, of every output of a correctly accepted result.
const poorSIR = 10

// outcome is a separation result with its ground-truth scores.
type outcome struct {
	*bss.Result
	sir           []float64 // true SIR of each output in dB; zero for an output that matches no source
	hasCountError bool      // a source has no output, or a speaker has two
}

// measureSIR sets o.sir for the selected outputs, by BSS Eval.
func (o outcome) measureSIR(ctx context.Context, sources, outputs series.Reader, isSelected func(output int) bool) error {
	e, err := metrics.Evaluate(ctx, sources, outputs, metrics.Options{})
	if err != nil {
		return err
	}
	for _, s := range e.Sources {
		if s.Estimate >= 0 && isSelected(s.Estimate) {
			o.sir[s.Estimate] = float64(s.SIR)
		}
	}
	return nil
}

// summary counts the status errors for one kind of scenario. A result is accepted if its status is bss.Separated.
type summary struct {
	name    string
	goodSIR float64 // dB; a result with every output above this should be accepted

	scenarioCount, acceptedCount, falseAcceptCount, poorCount, goodCount, falseRejectCount int
	predictionErrors                                                                       []float64 // predicted minus true SIR in dB, for accepted results
}

// add counts o, and reports whether it is a false accept or a false reject.
func (s *summary) add(o outcome) (isMisclassified bool) {
	minSIR, isAccepted := slices.Min(o.sir), o.Verdict == bss.Separated
	isPoor, isGood := minSIR < poorSIR || o.hasCountError, minSIR > s.goodSIR && !o.hasCountError
	for counter, condition := range map[*int]bool{
		&s.scenarioCount: true, &s.acceptedCount: isAccepted, &s.poorCount: isPoor, &s.goodCount: isGood, &s.falseAcceptCount: isAccepted && isPoor, &s.falseRejectCount: !isAccepted && isGood,
	} {
		if condition {
			*counter++
		}
	}
	for k := 0; k < len(o.sir) && isAccepted; k++ {
		s.predictionErrors = append(s.predictionErrors, o.Sources[k].PredictedSIR-o.sir[k])
	}
	return isAccepted && isPoor || !isAccepted && isGood
}

func (s summary) String() string {
	formatRate := func(count, total int) string {
		return fmt.Sprintf("%d of %d (%.1f%%)", count, total, 100*float64(count)/float64(max(total, 1)))
	}
	text := fmt.Sprintf("%s: %d, of which %d have a source lost, split or under %d dB\n", s.name, s.scenarioCount, s.poorCount, poorSIR) +
		fmt.Sprintf("  false accepts, \"separated\" with such a source: %s\n", formatRate(s.falseAcceptCount, s.acceptedCount)) +
		fmt.Sprintf("  false rejects, not \"separated\" with every source over %g dB: %s\n", s.goodSIR, formatRate(s.falseRejectCount, s.goodCount))
	if len(s.predictionErrors) == 0 {
		return text
	}
	sorted := statistics.Sort(s.predictionErrors)
	return text + fmt.Sprintf("  predicted minus true SIR, when \"separated\": median %+.1f dB, 80%% from %+.1f to %+.1f\n", sorted.LowerQuantile(0.5), sorted.LowerQuantile(0.1), sorted.LowerQuantile(0.9))
}
