package preprocess_test

import (
	"slices"
	"testing"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/series"
)

func TestGlitchesAreMutedInAllChannels(t *testing.T) {
	x := scenariotest.NewAudio(scenariotest.LoadRecordings(2, 7).Clone())
	clear(x.Row(0)[20000:30000])
	x.Row(1)[70000] = 3000
	glitches := scenariotest.Must(preprocess.FindGlitches(t.Context(), x))
	muted := scenariotest.LoadSignal(preprocess.Mute(x, glitches.Spans()))
	for c := range x.Rows {
		for _, span := range []series.Span{{From: 20000, To: 30000}, {From: 70000, To: 70001}} {
			if slices.ContainsFunc(muted.Row(c)[span.From:span.To], func(v float32) bool { return v != 0 }) {
				t.Errorf("channel %d is not muted in %v", c, span)
			}
		}
		if !slices.Equal(muted.Row(c)[31000:69000], x.Row(c)[31000:69000]) {
			t.Errorf("channel %d changed between the glitches %v", c, glitches)
		}
	}
}

func TestNoiseGateIsNoDropout(t *testing.T) {
	x := scenariotest.NewAudio(scenariotest.LoadRecordings(2, 7).Clone())
	clear(x.Row(0)[:x.Cols/2])
	if glitches := scenariotest.Must(preprocess.FindGlitches(t.Context(), x)); glitches.Spans() != nil {
		t.Errorf("got %v, expected none", glitches)
	}
}
