package ffmpeg_test

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/series"
)

const testRate = 48000

// transcode writes x as in.wav, and returns the file that ffmpeg makes with args, whose last word is its name.
// Input 0 is a picture of 3 s.
func transcode(t *testing.T, x series.Signal, args string) []byte {
	if testing.Short() {
		t.Skip("starts ffmpeg")
	}
	x.Rate, x.Audio = testRate, true
	data, _ := WriteToBytes(t, x, audio.WriteOptions{})
	t.Chdir(filepath.Dir(WriteTempFile(t, "in.wav", data)))
	words := strings.Fields(args)
	RunProgram(t, "ffmpeg", slices.Concat(strings.Fields("-v error -f lavfi -i color=s=32x32:r=25:d=3"), words)...)
	return ReadFile(t, words[len(words)-1])
}

func TestSamplesAreOnTheTimelineOfTheVideo(t *testing.T) {
	click := series.Signal{Block: series.NewBlock(2, 2*testRate)}
	click.Row(0)[3*testRate/2] = 0.9
	for args, expectedSeconds := range map[string]float64{
		"-itsoffset 0.5 -i in.wav -c:v mpeg4 -c:a alac late.mp4":                       2,
		"-itsoffset 0.5 -i in.wav -c:v mpeg2video -c:a mp2 late.ts":                    2,
		"-itsoffset 0.5 -i in.wav -c:v flv -c:a aac late.flv":                          2,
		"-i in.wav -af aselect=not(between(t\\,0.5\\,1)) -c:v mpeg4 -c:a flac gap.mkv": 1.5,
	} {
		left := ReadValues(t, MustOpen(t, transcode(t, click, args), audio.Options{}))[0]
		if seconds := float64(slices.Index(left, slices.Max(left))) / testRate; math.Abs(seconds-expectedSeconds) > 0.005 {
			t.Errorf("%s: the click is at %.3f s, expected %g", args, seconds, expectedSeconds)
		}
	}
}

func TestEveryStreamAndChannelIsRead(t *testing.T) {
	for args, channelCount := range map[string]int{
		"-i in.wav -filter_complex [1:a]channelsplit=channel_layout=4.0[a][b][c][d] -map 0:v -map [a] -map [b] -map [c] -map [d] -c:a pcm_s24le camera.mxf": 4,
		"-i in.wav -vn -c:a pcm_f32le wide.caf": 96,
	} {
		x := GenerateNoise(1, channelCount, testRate/5, 0.1)
		got := ReadValues(t, MustOpen(t, transcode(t, x, args), audio.Options{}))
		for c := range got {
			got[c] = got[c][:x.Cols]
		}
		AssertClose(t, got, ReadValues(t, x), 1e-6)
	}
}

func TestChangeOfChannelCountLosesNoChannel(t *testing.T) {
	const args = "-i in.wav -vn -c:a ac3 x.ts"
	f := MustOpen(t, slices.Concat(transcode(t, GenerateNoise(1, 2, testRate, 0.1), args), transcode(t, GenerateNoise(1, 6, testRate, 0.1), args)), audio.Options{})
	AssertContains(t, f.Warnings, "changes between 2 and 6")
	if info := f.Info(); len(info.Channels) != 6 || math.Abs(float64(info.Frames)/testRate-2) > 0.1 {
		t.Errorf("got %d channels of %d samples, expected 6 of 2 s", len(info.Channels), info.Frames)
	}
}

func TestTruncatedContainersAreReported(t *testing.T) {
	for _, args := range []string{"-c:a pcm_s16le x.mxf", "-c:v mpeg4 -c:a pcm_s16le x.avi", "-vn x.w64", "-vn x.aiff", "-vn x.caf", "x.wmv", "-c:v mpeg4 -c:a flac x.mkv", "-c:v mpeg4 -movflags faststart x.mp4"} {
		data := transcode(t, GenerateNoise(1, 2, 3*testRate, 0.1), "-i in.wav "+args)
		if whole, cut := MustOpen(t, data, audio.Options{}), MustOpen(t, data[:len(data)/2], audio.Options{}); len(whole.Warnings) > 0 || len(cut.Warnings) == 0 {
			t.Errorf("%s: warnings are %q when whole, and %q when truncated", args, whole.Warnings, cut.Warnings)
		}
	}
}
