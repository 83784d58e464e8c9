package bss_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func ExampleSeparate() {
	left, right := make([]float64, 8000), make([]float64, 8000)
	for t := range left {
		tone, ramp := math.Sin(float64(t)/7), math.Mod(float64(t)/61.3, 1)
		left[t], right[t] = tone+0.6*ramp, 0.5*tone-ramp
	}
	mixture := series.Signal{Block: series.FromRows(left, right)}

	sources, result, err := bss.Separate(context.Background(), mixture, bss.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Verdict, sources.Rows, "sources of", sources.Cols, "samples")
	// Output: separated 2 sources of 8000 samples
}

func ExampleClean() {
	const rate = 128
	rng, frontal, occipital := rand.New(rand.NewPCG(1, 1)), make([]float64, 30*rate), make([]float64, 30*rate)
	var brain [2]float64
	for t := range frontal {
		brain = [2]float64{0.8*brain[0] + 5*rng.NormFloat64(), 0.8*brain[1] + 5*rng.NormFloat64()}
		blink := 200 * math.Exp(-math.Pow(float64(t%410-200)/12, 2))
		frontal[t], occipital[t] = brain[0]+blink, brain[1]+0.1*blink
	}
	eeg := series.Signal{Block: series.FromRows(frontal, occipital), Rate: rate, Channels: []series.Channel{{Name: "Fp1"}, {Name: "O1"}}}

	_, result, err := bss.Clean(context.Background(), eeg, bss.Removal{Kinds: []bss.Label{bss.Artifacts}}, bss.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Removed, result.Labels[0].Kind)
	// Output: [1] eyes
}

func ExampleSeparateFiles() {
	result, err := bss.SeparateFiles(context.Background(), []string{"mix.wav"}, "out", bss.FileOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Verdict, result.Files)
}

func ExampleModel_Apply() {
	model, err := bss.LoadModel("testdata/model-v1-instant.json")
	if err != nil {
		log.Fatal(err)
	}
	recording := series.Signal{
		Block:    series.FromRows([]float64{20, 21}, []float64{10, 13}),
		Channels: []series.Channel{{Name: "Cz"}, {Name: "Fp1"}}, // in any order
	}
	sources, err := model.Apply(recording)
	if err != nil {
		log.Fatal(err)
	}
	signal, err := series.Load(context.Background(), sources)
	fmt.Println(signal.Row(0), signal.Row(1), err)
	// Output: [0 2] [0 -1] <nil>
}

func ExampleCompareFamilies() {
	c, err := bss.CompareFamilies(context.Background(), bss.Synthetic{Families: []string{"laplace"}}, bss.CompareOptions{Algorithms: []nlpca.Algorithm{nlpca.LeastSquares}, Nonlinearities: []string{"cube", "tanh"}})
	if err != nil {
		panic(err)
	}
	fmt.Println(c.Recommendation)
	// Output: algorithm=lsnlpca nonlinearity=tanh
}

func ExamplePCA() {
	// Four channels that contain only two signals, of variance 1 and 1/4.
	mixture, err := samples.Mix(series.Select(samples.Recordings(), []int{0, 1}), samples.RandomMixing(4, 2, 2, 1))
	if err != nil {
		log.Fatal(err)
	}
	result, err := bss.PCA(context.Background(), mixture, bss.PCAOptions{Rule: lmser.WeightedLMSER})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("rank %d, variance ratios %.1f, %.2f degrees from the eigenvectors\n", result.Rank, result.Share, result.Angle)
	// Output: rank 2, variance ratios [0.8 0.2], 0.00 degrees from the eigenvectors
}

func ExampleStream() {
	recordings := samples.Recordings()
	mixture, _ := samples.Mix(series.Select(recordings, []int{0, 1}), mat.NewDense(2, 2, []float64{1, 0.7, 0.6, 1}))
	stream, _ := bss.NewStream(2, recordings.Rate, bss.StreamOptions{})

	block := series.NewBlock(2, 160)
	for startSample := 0; startSample+block.Cols <= recordings.Cols; startSample += block.Cols {
		_ = mixture.ReadAt(block, startSample)
		_ = stream.Process(block, block) // block now holds the two speakers
	}

	model, _ := stream.Model()
	fmt.Printf("settled: %t; speaker 1 on the channels: %.1f\n", stream.Health().Settled, model.Patterns.RawRowView(0))
	// Output: settled: true; speaker 1 on the channels: [1.0 0.6]
}
