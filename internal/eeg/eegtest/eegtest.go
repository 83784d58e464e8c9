// Package eegtest simulates EEG recordings with a known ground truth, for tests.
package eegtest

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/eeg/montage"
	"github.com/bss/bss/series"
)

// TenTwenty lists the 19 electrodes of the 10-20 system.
const TenTwenty = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2"

// Recording is simulated EEG in microvolts. Brain is its ground truth, without artifacts.
type Recording struct {
	series.Signal
	Brain     series.Block
	Positions map[int]montage.Point
	Rand      *rand.Rand
}

// Simulate returns artifact-free EEG at the electrodes in names. It has twice as many sources as channels,
// with low-pass spectra, and a posterior 10 Hz alpha rhythm.
func Simulate(names string, rate, seconds float64, seed uint64) *Recording {
	r := &Recording{Rate: rate, Rand: rand.New(rand.NewPCG(seed, 2))}
	for name := range strings.FieldsSeq(names) {
		r.Channels = append(r.Channels, series.Channel{Name: name, Unit: "uV"})
	}
	r.Block, r.Positions = series.NewBlock(len(r.Channels), int(rate*seconds)), montage.ProjectPositions(r.Channels)
	for k := range 2 * r.Rows {
		x, y, pole := 1.6*r.Rand.Float64()-0.8, 1.6*r.Rand.Float64()-0.8, math.Exp(-2*math.Pi*4/rate)
		var lowPassNoise, amplitude, phase float64
		r.AddSource(r.NewTopography(x, y, 0.45, 20/math.Sqrt(float64(2+k))), func(t int) float64 {
			if t%int(rate) == 0 {
				amplitude = math.Exp(0.3 * r.Rand.NormFloat64())
			}
			lowPassNoise, phase = pole*lowPassNoise+math.Sqrt(1-pole*pole)*r.Rand.NormFloat64(), phase+2*math.Pi*10/rate+2*r.Rand.NormFloat64()/math.Sqrt(rate)
			return amplitude * (lowPassNoise + 2*max(0, -y)*math.Sin(phase))
		})
	}
	for i := range r.Data { // sensor noise
		r.Data[i] += 0.3 * float32(r.Rand.NormFloat64())
	}
	r.Brain = r.Clone()
	return r
}

// NewTopography returns the gain at each channel of a source at (x, y), which decays exponentially with distance.
func (r *Recording) NewTopography(x, y, decayDistance, peak float64) func(c int) float64 {
	return func(c int) float64 {
		return peak * math.Exp(-math.Hypot(r.Positions[c].X-x, r.Positions[c].Y-y)/decayDistance)
	}
}

// AddSource adds a source, a function of the sample index, with a gain for each channel.
func (r *Recording) AddSource(topography func(c int) float64, source func(t int) float64) {
	weights := make([]float64, r.Rows)
	for c := range weights {
		weights[c] = topography(c)
	}
	for t := range r.Cols {
		v := source(t)
		for c, weight := range weights {
			r.Row(c)[t] += float32(weight * v)
		}
	}
}

// NewEventTrain returns a source that repeats shape, a function of the seconds since each onset, at random intervals in seconds.
func (r *Recording) NewEventTrain(minInterval, maxInterval float64, shape func(elapsed float64) float64) func(int) float64 {
	lastOnset, nextOnset := -100.0, 1.0
	return func(t int) float64 {
		now := float64(t) / r.Rate
		if now >= nextOnset {
			lastOnset, nextOnset = nextOnset, nextOnset+minInterval+(maxInterval-minInterval)*r.Rand.Float64()
		}
		return shape(now - lastOnset)
	}
}

// NewGaussianPulse returns a Gaussian of unit height whose standard deviation is width.
func NewGaussianPulse(center, width float64) func(float64) float64 {
	return func(t float64) float64 { return math.Exp(-0.5 * (t - center) * (t - center) / (width * width)) }
}

// AddArtifacts adds an artifact of each class.
func (r *Recording) AddArtifacts(kinds ...bss.Label) *Recording {
	for _, kind := range kinds {
		switch kind {
		case bss.Eyes:
			r.AddSource(r.NewTopography(0, 1.2, 0.35, 500), r.NewEventTrain(2, 5, NewGaussianPulse(0.3, 0.07)))
		case bss.Heart:
			r.AddSource(func(c int) float64 { return 50 * (r.Positions[c].X + 0.4*r.Positions[c].Y) }, r.NewEventTrain(0.8, 0.86, NewGaussianPulse(0.2, 0.012)))
		case bss.Muscle:
			envelope, previous := r.NewEventTrain(3, 6, NewGaussianPulse(1, 0.3)), 0.0
			r.AddSource(r.NewTopography(-1.1, 0.1, 0.3, 60), func(t int) float64 {
				noise := r.Rand.NormFloat64()
				noise, previous = noise-previous, noise
				return envelope(t) * noise
			})
		case bss.Mains:
			for _, phase := range []float64{0, 1} {
				r.AddSource(func(int) float64 { return 40 * r.Rand.NormFloat64() }, func(t int) float64 { return math.Sin(2*math.Pi*50.03*float64(t)/r.Rate + phase) })
			}
		case bss.OneChannel:
			decay := func(elapsed float64) float64 { return math.Exp(-elapsed / 0.2) }
			r.AddSource(r.NewTopography(r.Positions[r.Rows/2].X, r.Positions[r.Rows/2].Y, 0.01, 200), r.NewEventTrain(4, 9, decay))
		}
	}
	return r
}

// AddDrift adds an independent offset and low-frequency sinusoid to each channel, and to the ground truth.
func (r *Recording) AddDrift() *Recording {
	for c := range r.Rows {
		offset, phase := 1000*r.Rand.NormFloat64(), 7*r.Rand.Float64()
		for t := range r.Cols {
			drift := float32(offset + 300*math.Sin(phase+float64(t)/r.Rate/(4+phase)))
			r.Row(c)[t], r.Brain.Row(c)[t] = r.Row(c)[t]+drift, r.Brain.Row(c)[t]+drift
		}
	}
	return r
}

// MeasureErrorDB returns the power of x - Brain, in dB re 1 µV², after removing the mean of each second.
func (r *Recording) MeasureErrorDB(x series.Block) float64 {
	power, windowLength := 0.0, int(r.Rate)
	for c := range x.Rows {
		for t := 0; t+windowLength <= x.Cols; t += windowLength {
			power += math.Pow(MeasureDifferenceStdDev(x.Row(c)[t:t+windowLength], r.Brain.Row(c)[t:t+windowLength]), 2) / float64(x.Rows*x.Cols/windowLength)
		}
	}
	return 10 * math.Log10(power+1e-9)
}

// ChannelIndex returns the index of the named channel, or -1.
func (r *Recording) ChannelIndex(name string) int { return slices.Index(r.Info().Names(), name) }

// MeasureDifferenceStdDev returns the standard deviation of a - b, ignoring missing samples.
func MeasureDifferenceStdDev(a, b []float32) float64 {
	var sum, sumSquares, n float64
	for t := range a {
		if d := float64(a[t] - b[t]); !math.IsNaN(d) {
			sum, sumSquares, n = sum+d, sumSquares+d*d, n+1
		}
	}
	return math.Sqrt(sumSquares/n - sum*sum/n/n)
}
