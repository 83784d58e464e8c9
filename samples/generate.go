package samples

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// maxGeneratedSamples bounds the float32 values that one call allocates: 1 GiB.
const maxGeneratedSamples = 1 << 28

// family is a named source generator, which fills x. variant is in [0, 1), and selects the frequency or
// loop offset. The sources get well-separated variants, so that deterministic ones differ.
type family struct {
	name     string
	generate func(x []float32, rng *rand.Rand, variant float64)
}

func listFamilies() []family {
	return []family{
		{"uniform", newIIDGenerator((*rand.Rand).Float64)},
		{"laplace", newIIDGenerator(func(r *rand.Rand) float64 { return drawSign(r) * r.ExpFloat64() })},
		{"exponential", newIIDGenerator((*rand.Rand).ExpFloat64)},
		{"bimodal", newIIDGenerator(func(r *rand.Rand) float64 { return drawSign(r) + 0.4*r.NormFloat64() })},
		{"binary", newIIDGenerator(drawSign)},
		{"student", newIIDGenerator(drawStudentT)},
		{"gaussian", newIIDGenerator((*rand.Rand).NormFloat64)},
		{"sine", newPeriodicGenerator(func(phase float64) float64 { return math.Sin(2 * math.Pi * phase) })},
		{"square", newPeriodicGenerator(math.Round)},
		{"sawtooth", newPeriodicGenerator(func(phase float64) float64 { return phase })},
		{"bursty", generateBursty},
		{"speech", newLoopGenerator(italian, russian)},
		{"music", newLoopGenerator(guitar, tabla)},
	}
}

// Families returns the family names that [Generate] accepts.
func Families() []string {
	var names []string
	for _, f := range listFamilies() {
		names = append(names, f.name)
	}
	return names
}

// Generate returns a [len(names) x sampleCount] block of independent sources, one for each family
// name, with zero mean and unit variance. A name may repeat.
//
// Most families are i.i.d. noise with the named density; student has five degrees of
// freedom. Each sine, square and sawtooth source has a distinct period. bursty is Gaussian
// noise with piecewise constant amplitude. speech and music loop the built-in recordings.
func Generate(names []string, sampleCount int, seed uint64) (series.Block, error) {
	if len(names) == 0 || len(names) > series.MaxChannels {
		return series.Block{}, fmt.Errorf("cannot generate %d sources: the family count must be 1 to %d", len(names), series.MaxChannels)
	}
	if maxSampleCount := maxGeneratedSamples / len(names); sampleCount < 2 || sampleCount > maxSampleCount {
		return series.Block{}, fmt.Errorf("cannot generate %d samples of %d sources: the sample count must be 2 to %d", sampleCount, len(names), maxSampleCount)
	}
	knownNames := Families()
	for _, name := range names {
		if !slices.Contains(knownNames, name) {
			return series.Block{}, fmt.Errorf("unknown family %q: choose from %s", name, strings.Join(knownNames, ", "))
		}
	}
	block, families, firstVariant := series.NewBlock(len(names), sampleCount), listFamilies(), newRand(seed, streamVariants).Float64()
	for i, name := range names {
		_, variant := math.Modf(firstVariant + float64(i)*math.Phi) // golden-ratio low-discrepancy sequence
		families[slices.Index(knownNames, name)].generate(block.Row(i), newRand(seed, streamSources, i), variant)
		standardize(block.Row(i))
	}
	return block, nil
}

func newIIDGenerator(draw func(*rand.Rand) float64) func([]float32, *rand.Rand, float64) {
	return func(x []float32, rng *rand.Rand, _ float64) {
		for t := range x {
			x[t] = float32(draw(rng))
		}
	}
}

func drawSign(rng *rand.Rand) float64 { return float64(2*rng.IntN(2) - 1) }

func drawStudentT(rng *rand.Rand) float64 {
	const degreesOfFreedom = 5
	chiSquare := 0.0
	for range degreesOfFreedom {
		z := rng.NormFloat64()
		chiSquare += z * z
	}
	return rng.NormFloat64() / math.Sqrt(chiSquare/degreesOfFreedom)
}

// newPeriodicGenerator keeps all frequencies within an octave, so none is a harmonic of another.
func newPeriodicGenerator(waveform func(phase float64) float64) func([]float32, *rand.Rand, float64) {
	return func(x []float32, rng *rand.Rand, variant float64) {
		frequency, initialPhase := 0.02*math.Pow(1.9, variant), rng.Float64()
		for t := range x {
			_, phase := math.Modf(initialPhase + frequency*float64(t))
			x[t] = float32(waveform(phase))
		}
	}
}

func generateBursty(x []float32, rng *rand.Rand, _ float64) {
	const meanBurstSamples = 200
	amplitude := 1.0
	for t := range x {
		if rng.IntN(meanBurstSamples) == 0 {
			amplitude = 0.05 + rng.ExpFloat64()
		}
		x[t] = float32(amplitude * rng.NormFloat64())
	}
}

// newLoopGenerator returns a generator that loops the concatenation of recordings.
func newLoopGenerator(recordings ...*recording) func([]float32, *rand.Rand, float64) {
	return func(x []float32, _ *rand.Rand, variant float64) {
		for position := int(variant * float64(recordingSampleCount*len(recordings))); len(x) > 0; {
			n := copy(x, recordings[position/recordingSampleCount%len(recordings)].samples()[position%recordingSampleCount:])
			x, position = x[n:], position+n
		}
	}
}

// standardize gives x zero mean and, unless it is constant, unit variance.
func standardize(x []float32) {
	var sum, sumOfSquares float64
	for _, v := range x {
		sum += float64(v)
		sumOfSquares += float64(v) * float64(v)
	}
	mean, scale := sum/float64(len(x)), 1.0
	if variance := sumOfSquares/float64(len(x)) - mean*mean; variance > 0 {
		scale = 1 / math.Sqrt(variance)
	}
	kernel.Affine(x, x, float32(scale), float32(-mean*scale))
}

// Identifiers of the random streams, which are independent for the same seed.
const (
	streamVariants = iota
	streamSources
	streamMixing
	streamNoise
	streamOutliers
	streamRoom
	streamConversation
)

// newRand returns an independent generator for each combination of seed and streamIDs.
func newRand(seed uint64, streamIDs ...int) *rand.Rand {
	source := rand.NewPCG(seed, 0)
	for _, id := range streamIDs {
		source.Seed(source.Uint64(), source.Uint64()+uint64(id))
	}
	return rand.New(source)
}
