package statistics_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/bss/bss/internal/dsp/statistics"
)

// The power of complex Gaussian noise is exponentially distributed. If a much stronger source is active for a
// fraction a of the time, the quantile q of all powers is -ln(1 - q/(1-a)) times the noise power.
func TestNoiseFloorMatchesExponentialDistribution(t *testing.T) {
	const noisePower, sourcePower = 1e-4, 10
	rng := rand.New(rand.NewPCG(1, 2))
	for _, level := range []statistics.NoiseFloorLevel{statistics.NoiseCovarianceLevel, statistics.ConversationLevel, statistics.AudioLevel, statistics.BiosignalLevel} {
		for _, activeFraction := range []float64{0, 0.5} {
			powers := make([]float32, 1<<17)
			for i := range powers {
				powers[i] = float32(noisePower * rng.ExpFloat64())
				if rng.Float64() < activeFraction {
					powers[i] += sourcePower
				}
			}
			expected := -noisePower * math.Log(1-float64(level)/(1-activeFraction))
			if got := statistics.EstimateNoiseFloor(powers, level); math.Abs(float64(got)/expected-1) > 0.1 {
				t.Errorf("level %v, active fraction %v: estimate = %g, expected %g ± 10%%", level, activeFraction, got, expected)
			}
			if got := statistics.Sort(powers).NoiseFloor(level); math.Abs(float64(got)/expected-1) > 0.05 {
				t.Errorf("level %v, active fraction %v: exact floor = %g, expected %g ± 5%%", level, activeFraction, got, expected)
			}
		}
	}
}

func TestOnlyExactNoiseFloorCountsDigitalSilence(t *testing.T) {
	powers := []float32{0, 0, 0, 2, 50}
	if got := statistics.EstimateNoiseFloor(powers, statistics.AudioLevel); math.Abs(float64(got)-2) > 0.2 {
		t.Errorf("estimate = %v, expected 2 ± 0.2", got)
	}
	if got := statistics.Sort(powers).NoiseFloor(statistics.AudioLevel); got != 0 {
		t.Errorf("exact floor = %v, expected 0", got)
	}
	if got := statistics.EstimateNoiseFloor(powers[:3], statistics.AudioLevel); got != 0 {
		t.Errorf("estimate for zeros = %v, expected 0", got)
	}
}
