// Calibration measures the error rates of the quality status (Result.Verdict) and the error of the
// predicted SIR, on seeded scenarios with known sources.
//
//	go run ./bench/calibration [-mixtures N] [-rooms N] [-seed N] [-recordings DIRECTORY] [-voices DIRECTORY]
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"path/filepath"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// A scenario is a simulated mixture. separate separates it with default options, and scores the result against the ground truth.
type scenario interface {
	separate(ctx context.Context) (outcome, error)
	fmt.Stringer
}

func main() {
	mixtureCount := flag.Int("mixtures", 1000, "number of instantaneous mixtures")
	roomCount := flag.Int("rooms", 100, "number of scenarios of each kind of room")
	seed := flag.Uint64("seed", 0, "random seed of the scenarios")
	recordingsDirectory := flag.String("recordings", "", "directory of mono WAV files to mix instead of the built-in recordings")
	voicesDirectory := flag.String("voices", "", "directory of mono 16 kHz speech WAV files to use in the rooms instead of the built-in voices")
	verbose := flag.Bool("v", false, "list the false accepts and false rejects")
	flag.Parse()
	ctx, builtIn := context.Background(), samples.Recordings()
	recordings, err1 := loadRecordings(ctx, *recordingsDirectory, builtIn.Block)
	voices, err2 := loadRecordings(ctx, *voicesDirectory, builtIn.SliceRows(0, 2))
	if err := cmp.Or(err1, err2); err != nil {
		log.Fatal(err)
	}
	runScenarios := func(counts summary, count int, draw func(rng *rand.Rand) scenario) {
		for i := range count {
			s := draw(rand.New(rand.NewPCG(*seed, uint64(i))))
			o, err := s.separate(ctx)
			if err != nil {
				log.Fatalf("%s %d: %v", counts.name, i, err)
			}
			isMisclassified := counts.add(o)
			if isMisclassified && *verbose {
				fmt.Printf("%d %v: %s at %.0f dB, by %s: %s\n", i, s, o.Verdict, o.sir, o.Method, o.Reasons[0])
			}
		}
		fmt.Print(counts)
	}
	runScenarios(summary{name: "instantaneous mixtures", goodSIR: 25}, *mixtureCount, func(rng *rand.Rand) scenario { return drawInstantaneousScenario(rng, recordings) })
	for _, kind := range []roomKind{podcasts, meetings, overlappingSpeech} {
		runScenarios(summary{name: string(kind), goodSIR: 20}, *roomCount, func(rng *rand.Rand) scenario { return drawRoomScenario(rng, kind, voices) })
	}
	runScenarios(summary{name: string(bands), goodSIR: 20}, *roomCount, func(rng *rand.Rand) scenario { return drawRoomScenario(rng, bands, recordings) })
}

// loadRecordings returns the first channel of each WAV file in directory, or the rows of builtIn if directory is empty.
func loadRecordings(ctx context.Context, directory string, builtIn series.Block) (recordings [][]float32, err error) {
	if directory == "" {
		for i := range builtIn.Rows {
			recordings = append(recordings, builtIn.Row(i))
		}
		return recordings, nil
	}
	paths, _ := filepath.Glob(filepath.Join(directory, "*.wav"))
	for _, path := range paths {
		f, err := audio.Open(ctx, path, audio.Options{})
		if err != nil {
			return nil, err
		}
		signal, err := series.Load(ctx, f)
		_ = f.Close()
		if err != nil {
			return nil, err
		}
		kernel.SetRowNorms(signal.Block, float32(math.Sqrt(float64(signal.Cols))))
		recordings = append(recordings, signal.Row(0))
	}
	if len(recordings) < 3 {
		return nil, fmt.Errorf("%s contains %d WAV files; at least 3 are required", directory, len(recordings))
	}
	return recordings, nil
}
