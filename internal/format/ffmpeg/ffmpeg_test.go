package ffmpeg_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// encodeWithFFmpeg returns 1 s of two speakers, and the files that ffmpeg encodes from it. Each of
// outputs is ffmpeg options followed by a file name.
func encodeWithFFmpeg(t *testing.T, outputs ...string) (original series.Signal, files map[string][]byte) {
	if testing.Short() {
		t.Skip("starts ffmpeg")
	}
	original = series.Signal{Block: samples.Recordings().SliceRows(0, 2).Slice(samples.Rate, 2*samples.Rate).Clone(), Rate: samples.Rate, Audio: true}
	kernel.Scale(original.Block, 0.05) // from unit variance
	data, _ := WriteToBytes(t, original, audio.WriteOptions{})
	directory, args := t.TempDir(), []string{"-v", "error", "-i", WriteTempFile(t, "x.wav", data), "-f", "lavfi", "-i", "color=s=32x32:d=1"}
	files = map[string][]byte{}
	for _, output := range outputs {
		fields := strings.Fields(output)
		name := fields[len(fields)-1]
		args, files[name] = append(append(args, fields[:len(fields)-1]...), filepath.Join(directory, name)), nil
	}
	RunProgram(t, "ffmpeg", args...)
	for name := range files {
		data, err := os.ReadFile(filepath.Join(directory, name))
		Must(t, err)
		files[name] = data
	}
	return original, files
}

func TestOpenDetectsEachContainerByContent(t *testing.T) {
	original, files := encodeWithFFmpeg(t, "-vn -b:a 128k x.mp3", "-vn -b:a 128k x.m4a", "-vn -q:a 8 x.ogg", "-vn -b:a 128k x.opus", "-vn x.aiff", "-vn x.caf", "-vn x.w64",
		"-vn -c:a adpcm_ms x.wav", "-c:v mpeg4 -c:a alac x.mp4", "-c:v mpeg4 -c:a pcm_s16le x.avi", "-c:v mpeg4 -c:a flac x.mkv")
	expected := ReadValues(t, original)
	for name, data := range files {
		f := MustOpen(t, data, audio.Options{})
		info, got := f.Info(), ReadValues(t, f)
		upsamplingFactor := int(info.Rate) / samples.Rate // Opus is always decoded at 48 kHz
		if f.Format != audio.Media || !info.Audio || len(got) != 2 || info.Frames < upsamplingFactor*original.Cols || len(f.Warnings)+len(f.Notes) > 0 {
			t.Fatalf("%s is %s, %+v, with %q and %q", name, f.Format, info, f.Warnings, f.Notes)
		}
		for c := range expected {
			var energy, errorEnergy float64
			for k, v := range expected[c] {
				energy, errorEnergy = energy+v*v, errorEnergy+(v-got[c][k*upsamplingFactor])*(v-got[c][k*upsamplingFactor])
			}
			if errorEnergy > energy/20 {
				t.Errorf("%s, channel %d: the error has %.3f of the energy", name, c+1, errorEnergy/energy)
			}
		}
	}
}

func TestOpenHandlesVideosAndCorruptFiles(t *testing.T) {
	_, files := encodeWithFFmpeg(t, "-an -c:v mpeg4 silent.mp4", "-map 0 -map 0 two.mka", "-vn x.mp3")
	if err := RequireOpenError(t, files["silent.mp4"], audio.Options{}, "no audio stream"); !errors.Is(err, audio.ErrUnknownFormat) {
		t.Errorf("got error %v, expected ErrUnknownFormat so that a batch skips the video", err)
	}
	AssertOpenFails(t, files["silent.mp4"][:60], audio.Options{}, "ffmpeg cannot decode it: moov atom not found")
	twoStreams := MustOpen(t, files["two.mka"], audio.Options{})
	AssertContains(t, twoStreams.Notes, "its 2 audio streams")
	cleaned, _ := SubtractToBytes(t, twoStreams, twoStreams)
	if f := MustOpen(t, cleaned, audio.Options{}); f.Format != twoStreams.Format.Cleaned() || f.Info().Frames != twoStreams.Info().Frames || slices.Max(ReadValues(t, f)[1]) != 0 {
		t.Errorf("after subtracting the file from itself: got %s, %+v", f.Format, f.Info())
	}
	mp3 := files["x.mp3"]
	AssertContains(t, MustOpen(t, mp3[:len(mp3)/4], audio.Options{}).Warnings, "the file is truncated")
	copy(mp3[len(mp3)/2:], strings.Repeat("\x55", 700))
	AssertContains(t, MustOpen(t, mp3, audio.Options{}).Warnings, "the file is corrupt")
}

func TestOpenRejectsPlaylists(t *testing.T) {
	_, files := encodeWithFFmpeg(t, "-vn x.mp3")
	path := filepath.Join(filepath.Dir(WriteTempFile(t, "x.mp3", files["x.mp3"])), "list.mp3")
	Must(t, os.WriteFile(path, []byte("ffconcat version 1.0\nfile x.mp3\n#\x00"), 0o600))
	if _, err := audio.Open(t.Context(), path, audio.Options{}); err == nil || !strings.Contains(err.Error(), "whitelist") {
		t.Errorf("got %v", err)
	}
}

func TestOpenWithoutFFmpegInstalled(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	AssertOpenFails(t, []byte("OggS\x00"), audio.Options{}, "apt install ffmpeg")
	for _, table := range []string{"caffeine,b\n1,5\n7,2\n3,4\n", "ID3,ID4,ID5\n1,5,2\n7,2,9\n3,4,1\n4,1,1\n", "\xFF\xFE1\x00\n\x007\x00\n\x003\x00"} {
		f, err := audio.Open(t.Context(), WriteTempFile(t, "table", []byte(table)), audio.Options{})
		Must(t, err)
		Must(t, f.Close())
	}
}
