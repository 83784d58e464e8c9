package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
)

func TestSummaryCountsFalseAcceptsAndFalseRejects(t *testing.T) {
	newResult := func(status bss.Verdict) *bss.Result {
		return &bss.Result{Verdict: status, Sources: make([]bss.Source, 2)}
	}
	counts := summary{goodSIR: 20}
	for _, o := range []outcome{
		{newResult(bss.Separated), []float64{30, 9}, false}, {newResult(bss.Separated), []float64{30, 30}, true}, {newResult(bss.Separated), []float64{30, 30}, false},
		{newResult(bss.Doubtful), []float64{30, 21}, false}, {newResult(bss.Doubtful), []float64{30, 15}, false},
	} {
		counts.add(o)
	}
	if got := counts.String(); !strings.Contains(got, "source: 2 of 3") || !strings.Contains(got, "20 dB: 1 of 2") {
		t.Error(got)
	}
}

func TestMaskModelsAreScored(t *testing.T) {
	scenariotest.SkipIfShort(t)
	x := samples.Recordings()
	for _, s := range []scenario{
		instantaneousScenario{sourceNames: []string{"0", "1", "2"}, recordings: [][]float32{x.Row(0), x.Row(1), x.Row(2)}, channelCount: 2, seed: 2},
		roomScenario{samples.Conversation{Room: samples.Table(2, 3), Seconds: 8, SNR: 20}},
	} {
		if o := scenariotest.Must(s.separate(t.Context())); !strings.HasPrefix(o.Method, "masks") || o.hasCountError || slices.Min(o.sir) < poorSIR {
			t.Errorf("%v: %.0f dB by %s", s, o.sir, o.Method)
		}
	}
}
