package clocksync_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func writeWAV(t *testing.T, r series.Reader) string {
	path := filepath.Join(t.TempDir(), "take.wav")
	var encoded bytes.Buffer
	_, err := audio.Write(t.Context(), &encoded, r, audio.WriteOptions{})
	err = errors.Join(err, os.WriteFile(path, encoded.Bytes(), 0o666))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestDriftCorrectionPreservesSDR(t *testing.T) {
	if testing.Short() {
		t.Skip("three convolutive separations")
	}
	room := samples.Room{Radius: 0.15}
	x := simulateRoom(loadSpeech(), room)
	var referencePaths []string
	for i, h := range must(room.Responses()) {
		referencePaths = append(referencePaths, writeWAV(t, must(samples.Convolve(selectChannel(newAudio(loadSpeech()), i), []series.Block{h.SliceRows(i, i+1)}))))
	}
	separateAndScore := func(paths ...string) float64 {
		outputDirectory := t.TempDir()
		must(bss.SeparateFiles(t.Context(), paths, outputDirectory, bss.FileOptions{}))
		scores := must(bss.ScoreFiles(t.Context(), referencePaths, []string{outputDirectory}, bss.ScoreOptions{})).Sources
		return float64(scores[0].SDR+scores[1].SDR) / 2
	}
	first, drifting := selectChannel(x, 0), simulateRecorder(selectChannel(x, 1), 0, 100)
	synchronous := separateAndScore(writeWAV(t, first), writeWAV(t, selectChannel(x, 1)))
	corrected := separateAndScore(writeWAV(t, first), writeWAV(t, drifting))
	uncorrected := separateAndScore(writeWAV(t, series.Stack(first, drifting))) // one file is never aligned
	t.Logf("SDR: %.1f dB synchronous, %.1f corrected, %.1f uncorrected", synchronous, corrected, uncorrected)
	if corrected < synchronous-1.5 || uncorrected > synchronous-3 {
		t.Error("expected 100 ppm of drift to reduce the SDR by at most 1.5 dB when corrected, and by at least 3 dB when not")
	}
}
