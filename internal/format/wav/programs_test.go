package wav_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
)

func TestExternalProgramsReadWrittenWAV(t *testing.T) {
	for _, c := range []struct {
		channelCount int
		encoding     audio.Encoding
	}{{1, audio.PCM24}, {2, audio.PCM16}, {3, audio.PCM16}, {7, audio.PCM24}, {3, audio.Float32}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			s := GenerateNoise(1, c.channelCount, 101, 0.9)
			s.Rate = 8000
			data, _ := WriteToBytes(t, s, audio.WriteOptions{Format: audio.WAV, Encoding: c.encoding})
			path, expected := WriteTempFile(t, "x.wav", data), ReadValues(t, MustOpen(t, data, audio.Options{}))
			assertMatches := func(converted []byte) {
				t.Helper()
				AssertClose(t, ReadValues(t, MustOpen(t, converted, audio.Options{})), expected, 1e-6)
			}
			assertMatches(RunProgram(t, "sox", "-D", path, "-B", "-b", "24", "-t", "wav", "-")) // extensible RIFX
			if c.encoding != audio.Float32 {
				RunProgram(t, "flac", "--silent", "--warnings-as-errors", path)
				f, err := audio.Open(t.Context(), filepath.Join(filepath.Dir(path), "x.flac"), audio.Options{})
				Must(t, err)
				AssertClose(t, ReadValues(t, f), expected, 0)
				Must(t, f.Close())
			}
			if !testing.Short() {
				assertMatches(RunProgram(t, "ffmpeg", "-v", "error", "-i", path, "-c:a", "pcm_f32le", "-f", "wav", "-"))
			}
		})
	}
}

func TestFFmpegFindsTimecodeAndTitle(t *testing.T) {
	if testing.Short() {
		t.Skip("starts ffmpeg")
	}
	for outputFormat, key := range map[audio.Format]string{audio.WAV: "time_reference", audio.FLAC: "TIME_REFERENCE"} {
		second := writeMonoFiles(t, outputFormat)[1]
		tags := RunProgram(t, "ffmpeg", "-v", "error", "-i", WriteTempFile(t, "track", second.Bytes()), "-f", "ffmetadata", "-")
		assertPresence(t, tags, true, fmt.Sprint(key, "=", timecode), "=<Zoë>\n")
	}
}
