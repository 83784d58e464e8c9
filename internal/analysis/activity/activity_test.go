package activity

import (
	"math"
	"testing"

	"github.com/bss/bss/internal/linalg/kernel"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func addBurst(x series.Block, s Segment, levelDB float64) {
	row := kernel.RowVector(SliceSeconds(x.Row(s.Source), s.Start, s.End))
	kernel.AddScaled(row, 1, GenerateNoise(1, row.Cols, levelDB, 7))
}

func assertSegments(t *testing.T, x series.Block, expected ...Segment) {
	t.Helper()
	got := Must(Detect(t.Context(), NewAudio(x)))
	isEqual := len(got) == len(expected)
	for i := 0; isEqual && i < len(got); i++ {
		isEqual = got[i].Source == expected[i].Source && math.Abs(got[i].Start-expected[i].Start)+math.Abs(got[i].End-expected[i].End) < 2*frameSeconds
	}
	if !isEqual {
		t.Errorf("got %v, expected %v", got, expected)
	}
}

func TestDetectFindsTurns(t *testing.T) {
	x := GenerateNoise(3, 20*samples.Rate+7, -70, 1)
	addBurst(x, Segment{0, 1, 3}, -20)
	addBurst(x, Segment{0, 3.3, 5}, -20) // after a pause within a phrase
	addBurst(x, Segment{1, 4, 8}, -30)   // overlapping, at a lower level
	addBurst(x, Segment{0, 15, 20}, -20)
	addBurst(x, Segment{2, 15, 20}, -45)      // residual crosstalk, in an output with no speaker
	addBurst(x, Segment{0, 10, 11}, -52)      // a breath
	addBurst(x, Segment{1, 12, 12.02}, 0)     // a click
	kernel.Affine(x.Row(1), x.Row(1), 1, 0.1) // a DC offset
	x.Row(0)[100] = float32(math.NaN())
	assertSegments(t, x, Segment{0, 1, 5}, Segment{1, 4, 8}, Segment{0, 15, 20})
}

func TestDetectHandlesContinuousAndSilentSources(t *testing.T) {
	x := series.NewBlock(2, 3*samples.Rate)
	assertSegments(t, x)
	addBurst(x, Segment{1, 0, 3}, -20)
	assertSegments(t, x, Segment{1, 0, 3})
}

func TestFormatsKeepNamesInOneField(t *testing.T) {
	segments := []Segment{{1, 0.5, 2.25}}
	if got, expected := string(FormatRTTM(segments, "take 1\n", []string{"a", "b"})), "SPEAKER take_1 1 0.500 1.750 <NA> <NA> b <NA> <NA>\n"; got != expected {
		t.Errorf("got %q, expected %q", got, expected)
	}
	if got, expected := string(FormatLabels(segments, []string{"a", "guest\t1\r\nb"})), "0.500000\t2.250000\tguest 1 b\n"; got != expected {
		t.Errorf("got %q, expected %q", got, expected)
	}
}

func BenchmarkDetect(b *testing.B) {
	x := NewAudio(GenerateNoise(4, 60*samples.Rate, -20, 1))
	for b.Loop() {
		Must(Detect(b.Context(), x))
	}
}
