package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"

	"github.com/rogpeppe/go-internal/testscript"
)

// writeBlinkRecording implements the script command "write-eeg FILE". It writes a CSV table
// of EEG at 128 Hz, with blinks and 50 Hz line noise.
func writeBlinkRecording(ts *testscript.TestScript, _ bool, args []string) {
	rng, table := rand.New(rand.NewPCG(1, 1)), []byte("Fp1,Fp2,C3,O1\n")
	var brain [4]float64
	for t := range 30 * 128 {
		blink, lineNoise := 200*math.Exp(-math.Pow(float64(t%410-200)/12, 2)), 20*math.Sin(2*math.Pi*50*float64(t)/128)
		for c, weight := range []float64{1, 0.9, 0.2, 0.05} {
			brain[c] = 0.8*brain[c] + 5*rng.NormFloat64()
			table = fmt.Appendf(table, "%.2f%c", brain[c]+weight*blink+lineNoise, ",,,\n"[c])
		}
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), table, 0o666))
}
