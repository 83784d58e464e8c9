package compare

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/bss/bss/internal/separator/instantaneous"
)

func TestConfidenceIntervalUsesStudentsT(t *testing.T) {
	// The table value for 4 degrees of freedom is 2.776.
	if mean, margin := computeConfidenceInterval([]float64{1, 2, 3, 4, 5}); mean != 3 || math.Abs(margin-2.776*math.Sqrt(0.5)) > 1e-3 {
		t.Errorf("got %g ± %g", mean, margin)
	}
}

func TestRankRowsTiesOnlyInsignificantDifferences(t *testing.T) {
	for name, test := range map[string]struct {
		secondSIRs   []float64 // compared with 30, 40, 50 dB; zero means that the trial diverged
		expectedRank int
	}{
		"difference below the tie threshold":        {[]float64{29.8, 39.8, 49.8}, 1},
		"difference within the confidence interval": {[]float64{27, 41, 49}, 1},
		"consistent difference":                     {[]float64{29, 39, 49}, 2},
		"one diverged trial":                        {[]float64{30, 40, 0}, 2},
	} {
		histories := []*trialHistory{{}, {}}
		for k, sir := range test.secondSIRs {
			secondTrial := trial{sir: sir}
			if sir == 0 {
				secondTrial = trial{err: errors.New("diverged"), isDiverged: true, failureRate: 1}
			}
			histories[0].addTrial(secondTrial)
			histories[1].addTrial(trial{sir: float64(30 + 10*k)})
		}
		result := Result{Measured: true}
		result.rankRows(histories)
		if math.Abs(float64(result.Rows[0].SIR-40)) > 1e-9 || result.Rows[1].Rank != test.expectedRank || result.Rows[1].Failed {
			t.Errorf("%s: got %+v", name, result.Rows)
		}
	}
}

func TestDefaultCandidatesDoNotRepeatAMethod(t *testing.T) {
	candidates, err := Options{FixedSign: true}.listCandidates(true)
	if err != nil || len(candidates) != 4+3*7 {
		t.Fatalf("got %d methods, %v", len(candidates), err)
	}
	if i := slices.IndexFunc(candidates, func(c candidate) bool { return c.FixedSign == (c.Algorithm == instantaneous.Auto) }); i >= 0 {
		t.Errorf("FixedSign is wrong for the candidate %s", candidates[i].flags)
	}
}
