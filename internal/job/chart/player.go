package chart

import (
	"bytes"
	"context"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// playerScript pauses the other players when one starts. The page's content security policy allows no script
// but that with playerScriptHash.
const (
	playerScript     = `addEventListener("play",e=>{for(const a of document.querySelectorAll("audio"))if(a!=e.target)a.pause()},true)`
	playerScriptHash = "sha256-qHylPy8ZAN+hn+z9tjRU0WGh1t5rMdBLcC7/aXKENX0="
)

// RenderPlayerScript returns the script that lets only one player of a page play at a time.
func RenderPlayerScript() HTML { return HTML{"<script>" + playerScript + "</script>"} }

// PlanExcerpts returns how many of requestedPlayers fit the page's size budget, and the length
// of each excerpt. Both are zero unless the signal is audio at a sample rate that browsers support.
func PlanExcerpts(info series.Info, requestedPlayers int) (playerCount, sampleCount int) {
	const (
		maxTotalSamples        = 2_400_000 // 6.4 MB as base64 PCM16
		minSeconds, maxSeconds = 3, 12
		minRateHz, maxRateHz   = 3000, 384_000
	)
	if !info.Audio || info.Rate < minRateHz || info.Rate > maxRateHz {
		return 0, 0
	}
	sampleCount = min(info.Frames, max(int(minSeconds*info.Rate), min(int(maxSeconds*info.Rate), maxTotalSamples/requestedPlayers)))
	return min(requestedPlayers, maxTotalSamples/sampleCount), sampleCount
}

// RenderPlayers returns an audio player for each channel of r. All are normalized to the same peak level.
func RenderPlayers(ctx context.Context, r series.Reader) ([]HTML, error) {
	const targetPeak = 0.8
	excerpt, err := series.Load(ctx, r)
	if err != nil {
		return nil, err
	}
	players := make([]HTML, excerpt.Rows)
	for c := range players {
		row := excerpt.Row(c)
		if minimum, maximum := findFiniteMinMax(row); max(maximum, -minimum) > 1e-30 {
			kernel.Affine(row, row, targetPeak/max(maximum, -minimum), 0)
		}
		var encoded bytes.Buffer
		mono := series.Signal{Block: excerpt.SliceRows(c, c+1), Rate: excerpt.Rate, Audio: true}
		if _, err := audio.Write(ctx, &encoded, mono, audio.WriteOptions{Encoding: audio.PCM16}); err != nil {
			return nil, err
		}
		players[c] = formatHTML(`<audio controls aria-label="Play %s" src="%s"></audio>`, excerpt.Channels[c].Name, encodeDataURL("audio/wav", encoded.Bytes()))
	}
	return players, nil
}
