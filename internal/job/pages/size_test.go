package pages

import (
	"testing"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// White noise produces the least compressible images.
func TestReportSizeIsBounded(t *testing.T) {
	noise, err := samples.Generate([]string{"uniform"}, 1<<17, 1)
	if err != nil {
		t.Fatal(err)
	}
	for name, info := range map[string]series.Info{
		"an hour of audio":    {Channels: series.Numbered("ch", 2), Frames: 3600 * 8000, Rate: 8000, Audio: true},
		"64 microphones":      {Channels: series.Numbered("ch", 64), Frames: 5 * 16000, Rate: 16000, Audio: true},
		"300 microphones":     {Channels: series.Numbered("ch", 300), Frames: 6 * 16000, Rate: 16000, Audio: true},
		"300 sensor channels": {Channels: series.Numbered("ch", 300), Frames: 30_000, Rate: 100},
	} {
		channelCount := len(info.Channels)
		if testing.Short() && channelCount != 64 {
			continue
		}
		r := series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
			for c := range dst.Rows {
				copy(dst.Row(c), noise.Row(0)[(startSample+997*c)%(noise.Cols/2):])
			}
			return nil
		}}
		mixingColumns := dense.FromFunc(channelCount, channelCount, func(i, c int) float64 { return float64(noise.Row(0)[i*channelCount+c]) })
		s := Separation{Input: r, Outputs: r, Sources: make([]Source, channelCount), MixingColumns: mixingColumns}
		page, err := s.Render(t.Context())
		if t.Logf("%s: %d bytes", name, len(page)); err != nil || len(page) > 15e6 {
			t.Errorf("%s: %d bytes, %v", name, len(page), err)
		}
	}
}
