package clean_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/eeg/eegtest"
	"github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/internal/job/jobtest"
	"github.com/bss/bss/series"
)

// ocularRecording has EEG channels of brain activity plus ocular artifacts, followed by two EOG
// channels, a flat channel and a channel of uncorrelated noise.
type ocularRecording struct {
	series.Signal
	brain series.Block
}

func simulateOcularRecording(channelCount int, seed uint64) ocularRecording {
	const sampleCount = 8000
	rng := rand.New(rand.NewPCG(seed, 1))
	s := ocularRecording{series.Signal{Block: series.NewBlock(channelCount+4, sampleCount), Rate: 200, Channels: series.Numbered("E", channelCount)}, series.NewBlock(channelCount, sampleCount)}
	for _, name := range []string{"VEOG", "HEOG", "Flat", "Noise"} {
		s.Channels = append(s.Channels, series.Channel{Name: name})
	}
	for range channelCount - 2 {
		source := make([]float32, sampleCount)
		for t := range source {
			source[t] = 2*rng.Float32() - 1
		}
		for c := range channelCount {
			weight := float32(rng.NormFloat64())
			for t, v := range source {
				s.brain.Row(c)[t] += weight * v
			}
		}
	}
	for t := range sampleCount {
		blink, saccade := 20*math.Exp(-math.Pow(float64(t%430-200)/15, 2)), 3*math.Copysign(1, math.Sin(float64(t)/23))
		for c := range channelCount {
			s.Row(c)[t] = s.brain.Row(c)[t] + float32(blink/float64(c+1)+saccade*math.Cos(float64(2*c+1)))
		}
		s.Row(channelCount)[t], s.Row(channelCount + 1)[t] = float32(rng.NormFloat64()-blink), float32(rng.NormFloat64()+saccade)
		s.Row(channelCount + 2)[t], s.Row(channelCount + 3)[t] = 7, float32(rng.NormFloat64())
	}
	return s
}

func newReferenceOptions(referenceNames ...string) bss.CleanOptions {
	return bss.CleanOptions{Read: audio.Options{Exclude: []string{"*EOG", "Noise"}}, Remove: bss.Removal{Like: referenceNames}}
}

func TestCleanRemovesSourcesThatMatchReferences(t *testing.T) {
	for _, c := range []struct {
		name, file   string
		channelCount int
		corrupt      func(s ocularRecording, eog []float32)
	}{
		{"few channels", "x.edf", 3, nil},
		{"many channels", "x.bdf", 20, nil},
		{"drift in a reference", "x.csv", 4, func(_ ocularRecording, eog []float32) {
			for t := range eog {
				eog[t] += float32(t) / 20
			}
		}},
		{"a spike in a reference", "x.csv", 4, func(_ ocularRecording, eog []float32) { eog[3000] = 1e6 }},
		{"a missing sample in a reference", "x.csv", 4, func(_ ocularRecording, eog []float32) { eog[3000] = float32(math.NaN()) }},
		{"a missing sample in a channel", "x.csv", 4, func(s ocularRecording, _ []float32) { s.Row(0)[3000] = float32(math.NaN()) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, dir := simulateOcularRecording(c.channelCount, 1), t.TempDir()
			if c.corrupt != nil {
				c.corrupt(s, s.Row(c.channelCount))
			}
			in, out := jobtest.WriteSignal(t, s, filepath.Join(dir, c.file)), filepath.Join(dir, "clean-"+c.file)
			cleaned, err := bss.CleanFile(t.Context(), in, out, newReferenceOptions("veog", "HEOG"))
			if err != nil || len(cleaned.Removed) != 2 {
				t.Fatalf("%+v, %v", cleaned, err)
			}
			before, after := jobtest.ReadSignal(t, in), jobtest.ReadSignal(t, out)
			for i, channel := range after.Channels {
				if i >= c.channelCount {
					if eegtest.MeasureDifferenceStdDev(before.Row(i), after.Row(i)) != 0 || before.Row(i)[0] != after.Row(i)[0] {
						t.Errorf("%s changed", channel.Name)
					}
				} else if errorAfter, errorBefore := eegtest.MeasureDifferenceStdDev(after.Row(i), s.brain.Row(i)), eegtest.MeasureDifferenceStdDev(before.Row(i), s.brain.Row(i)); errorAfter > 0.1+0.1*errorBefore {
					t.Errorf("%s has an RMS error of %.2f after cleaning, and %.2f before", channel.Name, errorAfter, errorBefore)
				}
			}
		})
	}
}

func TestCleanCopiesInputWhenNoSourceMatches(t *testing.T) {
	dir := t.TempDir()
	in, out := jobtest.WriteSignal(t, simulateOcularRecording(4, 2), filepath.Join(dir, "x.edf")), filepath.Join(dir, "y.edf")
	if _, err := bss.CleanFile(t.Context(), in, out, newReferenceOptions("Flat")); err == nil || !strings.Contains(err.Error(), "no signal in Flat") {
		t.Errorf("a flat reference: %v", err)
	}
	cleaned, err := bss.CleanFile(t.Context(), in, out, newReferenceOptions("Noise"))
	if err != nil || len(cleaned.Removed) > 0 || !strings.Contains(strings.Join(cleaned.Warnings, ""), "matches Noise, so no") {
		t.Fatalf("%+v, %v", cleaned, err)
	}
	before, _ := os.ReadFile(in)
	if after, _ := os.ReadFile(out); len(after) == 0 || !bytes.Equal(before, after) {
		t.Error("the copy differs")
	}
}

// The signal that cleaning subtracts must be a multiple of the source that has the same number in a separation.
func TestCleanNumbersSourcesAsSeparateDoes(t *testing.T) {
	dir, o := t.TempDir(), newReferenceOptions()
	in := jobtest.WriteSignal(t, simulateOcularRecording(4, 3), filepath.Join(dir, "x.csv"))
	if _, err := bss.SeparateFiles(t.Context(), []string{in}, filepath.Join(dir, "out"), bss.FileOptions{Read: o.Read}); err != nil {
		t.Fatal(err)
	}
	before, sources := jobtest.ReadSignal(t, in), jobtest.ReadSignal(t, filepath.Join(dir, "out", "sources.csv"))
	for k := range sources.Rows {
		o.Remove.Sources, o.Remove.Model, o.Force = []int{k + 1}, []string{"", filepath.Join(dir, "out")}[k%2], true
		if _, err := bss.CleanFile(t.Context(), in, filepath.Join(dir, "y.csv"), o); err != nil {
			t.Fatal(err)
		}
		after, source := jobtest.ReadSignal(t, filepath.Join(dir, "y.csv")), sources.Row(k)
		peak := slices.Index(source, slices.Max(source))
		weight := (before.Row(0)[peak] - after.Row(0)[peak]) / source[peak]
		for i, v := range source {
			if removed := before.Row(0)[i] - after.Row(0)[i]; weight == 0 || math.Abs(float64(removed-weight*v)) > 1e-3 {
				t.Fatalf("source %d, sample %d: removed %g, expected %g", k+1, i, removed, weight*v)
			}
		}
	}
}

func TestCleanProtectsSidecarFilesFromOverwrite(t *testing.T) {
	t.Chdir(t.TempDir())
	jobtest.WriteBrainVision(t, "x", 1)
	jobtest.WriteFile(t, "out/y.vmrk", "user data")
	assertClean := func(in, out string, force bool, expected string) {
		t.Helper()
		_, err := bss.CleanFile(t.Context(), in, out, bss.CleanOptions{Force: force})
		if (err == nil) != (expected == "") || !strings.Contains(fmt.Sprint(err), expected) {
			t.Errorf("%s: got %v, expected %q", out, err, expected)
		}
	}
	assertClean("x.vhdr", "out/y.vhdr", false, "y.vmrk: file already exists")
	assertClean("x.vhdr", "out/z.eeg", false, "sidecar file of the output")
	assertClean("x.vhdr", "out/z.fif", false, "keeps its format")
	formattest.AssertPrintsAs(t, jobtest.ListFiles(t, "out"), "[y.vmrk]")
	assertClean("x.vhdr", "out/y.vhdr", true, "")
	formattest.AssertPrintsAs(t, jobtest.ListFiles(t, "out"), "[y.eeg y.vhdr y.vmrk]")
	formattest.Must(t, os.Rename("x.vhdr", "renamed.vhdr"))
	assertClean("renamed.vhdr", "x.vhdr", true, "x.eeg is an input")
}
