package quality_test

import (
	"testing"

	"github.com/bss/bss/internal/analysis/quality"
)

// newReport returns a report whose sources have the given predicted SIRs, in dB.
func newReport(predictedSIRs []float64) (report quality.Report) {
	for _, sir := range predictedSIRs {
		report.Sources = append(report.Sources, quality.Source{PredictedSIR: sir})
	}
	return report
}

func TestExceedsByMarginRequiresMoreThan3DB(t *testing.T) {
	for _, c := range []struct {
		name                string
		candidate, baseline []float64
		maxSIR              float64
		expected            bool
	}{
		{"lower by more than the margin", []float64{16}, []float64{20}, 40, false},
		{"lower within the margin", []float64{18}, []float64{20}, 40, false},
		{"equal", []float64{20}, []float64{20}, 40, false},
		{"higher by exactly the margin", []float64{23}, []float64{20}, 40, false},
		{"higher by more than the margin", []float64{23.25}, []float64{20}, 40, true},
		{"mean higher within the margin", []float64{30, 14}, []float64{20, 20}, 40, false},
		{"mean higher, with more sources", []float64{30, 18}, []float64{20}, 40, true},
		{"higher only above maxSIR", []float64{60}, []float64{20}, 22, false},
		{"each source capped separately", []float64{60, 20}, []float64{20, 20}, 25, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := newReport(c.candidate).ExceedsByMargin(newReport(c.baseline), c.maxSIR); got != c.expected {
				t.Errorf("SIRs %v against baseline %v, with maxSIR %g: got %t, expected %t", c.candidate, c.baseline, c.maxSIR, got, c.expected)
			}
		})
	}
}
