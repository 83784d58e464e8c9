package spatial_test

import (
	"math"
	"slices"
	"testing"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func TestFindDirectionsMeasuresTheDelays(t *testing.T) {
	const margin = 8
	delays := [][]int{{0, 3, -2}, {0, -4, 5}} // in samples, for each source and microphone
	sources := scenariotest.LoadRecordings(2, 7)
	x := series.NewBlock(3, sources.Cols-2*margin)
	for i, row := range delays {
		for m, delay := range row {
			kernel.AddScaled(kernel.RowView(x, m), 1, kernel.RowView(sources, i).Slice(margin-delay, margin-delay+x.Cols))
		}
	}
	directions := scenariotest.Must(spatial.FindDirections(t.Context(), scenariotest.NewAudio(x)))
	for _, expected := range delays {
		matches := func(d spatial.Direction) bool {
			return slices.EqualFunc(d, expected, func(seconds float64, delay int) bool { return math.Abs(seconds*samples.Rate-float64(delay)) < 0.25 })
		}
		if len(directions) != len(delays) || !slices.ContainsFunc(directions, matches) {
			t.Errorf("got delays of %v s, expected one direction of %v samples among two", directions, expected)
		}
	}
}

func TestFindDirectionsCountsSimultaneousSpeakers(t *testing.T) {
	// The count is a lower bound: three microphones may not resolve four directions.
	for _, c := range [][3]int{{1, 4, 1}, {2, 4, 2}, {3, 4, 3}, {4, 3, 3}} { // speakers, microphones, minimum count
		room := samples.Table(c[0], c[1])
		room.Reverberation = 0.3
		recording := scenariotest.RecordConversation(samples.Conversation{Room: room, Seconds: 10, SNR: 25, Turns: samples.AtOnce(c[0], 10)})
		kernel.SetRowNorms(recording.Block, float32(math.Sqrt(float64(recording.Cols))))
		if got := len(scenariotest.Must(spatial.FindDirections(t.Context(), recording))); got < c[2] || got > c[0] {
			t.Errorf("%d speakers at %d microphones: got %d directions", c[0], c[1], got)
		}
	}
	noise := scenariotest.NewAudio(scenariotest.GenerateNoise(3, 80000, 0, 1))
	if got := scenariotest.Must(spatial.FindDirections(t.Context(), noise)); got != nil {
		t.Errorf("noise: got %v, expected no direction", got)
	}
}
