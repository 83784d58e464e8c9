package pages

import (
	"bytes"
	"encoding/base64"
	"html"
	"image/png"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/job/batch"
	"github.com/bss/bss/internal/job/chart"
	"github.com/bss/bss/internal/job/compare"
	"github.com/bss/bss/internal/job/pca"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// assertPageText checks the severity of the page's banner, and that its text contains phrases in order.
// A phrase prefixed with ! must be absent.
func assertPageText(t *testing.T, page []byte, severity chart.Severity, phrases ...string) {
	t.Helper()
	_, body, _ := strings.Cut(string(page), "<main>")
	if !strings.Contains(body, `class="banner `+string(severity)+`"`) {
		t.Errorf("the banner is not %s: %.200s", severity, body)
	}
	pageText := html.UnescapeString(regexp.MustCompile(`(<[^>]*>|\s)+`).ReplaceAllString(body, " "))
	remaining := pageText
	for _, phrase := range phrases {
		if absent, ok := strings.CutPrefix(phrase, "!"); ok {
			if strings.Contains(pageText, absent) {
				t.Errorf("the page unexpectedly contains %q", absent)
			}
			continue
		}
		_, after, found := strings.Cut(remaining, phrase)
		if !found {
			t.Errorf("the page lacks %q at the expected position: %.1500s", phrase, pageText)
			return
		}
		remaining = after
	}
}

func TestComparisonPage(t *testing.T) {
	undefined := metrics.Decibels(math.NaN())
	renderPage := func(modify func(*compare.Result, *compare.Row)) []byte {
		c := compare.Result{Default: "newton with tanh, refined by density", Answer: "Use FLAGS", Recommendation: "FLAGS", Inputs: []string{"a.wav"}, Trials: 3, Channels: 2, Frames: 9}
		c.Rows = []compare.Row{
			{Algorithm: "auto", Nonlinearity: "auto", Rank: 1, Trials: 3, SIR: undefined, WorstSIR: undefined, CramerRaoSIR: undefined, PredictedSIR: 40, PredictedWorstSIR: 30, Low: 35, High: 45},
			{Algorithm: "nlpca", Nonlinearity: "<b>", Trials: 1, Failed: true, Error: "it diverged", SIR: undefined, PredictedSIR: undefined, Low: undefined, High: undefined},
		}
		modify(&c, &c.Rows[0])
		return RenderComparison(&c, nil)
	}
	assertPageText(t, renderPage(func(*compare.Result, *compare.Row) {}), chart.SeverityOK,
		"Use FLAGS", "bss separate a.wav output=DIR FLAGS", "ran fewer trials",
		"1 the default 40.0 35.0 to 45.0", "<b> failed", "SIR is the signal-to-interference ratio", "Failures are", "nlpca/<b>: it diverged", "auto — the default:", "!auto/auto")
	assertPageText(t, renderPage(func(_ *compare.Result, r *compare.Row) {
		r.Algorithm, r.Nonlinearity, r.FailureRate = "lsnlpca", "cube", 1
	}), chart.SeverityError,
		"failed in every trial: lsnlpca with cube", "100%")
	assertPageText(t, renderPage(func(_ *compare.Result, r *compare.Row) { r.PredictedWorstSIR = 3 }), chart.SeverityWarning)
	assertPageText(t, renderPage(func(c *compare.Result, _ *compare.Row) { c.Warnings = []string{"the mixing is convolutive"} }), chart.SeverityWarning, "the mixing is convolutive", "Ranking")
	assertPageText(t, renderPage(func(c *compare.Result, _ *compare.Row) { c.Rows, c.Recommendation = c.Rows[1:], "" }), chart.SeverityError, "No recommendation", "!bss separate")
}

func TestBatchPage(t *testing.T) {
	newRow := func(file string, status quality.Status, sir float64, warnings ...string) batch.Row {
		return batch.Row{File: file, Verdict: status, Sources: 2, WorstSIR: sir, Warnings: warnings}
	}
	separatedRow, truncatedRow := newRow("a.wav", quality.Separated, 50), newRow("b.wav", quality.Separated, 20, "it is truncated")
	renderPage := func(skipped []string, rows ...batch.Row) []byte {
		return RenderBatch(&batch.Result{Rows: rows, Skipped: skipped}, "study")
	}
	assertPageText(t, renderPage(nil, separatedRow), chart.SeverityOK, "0 of 1 file need attention", "!Skipped")
	assertPageText(t, renderPage(nil, separatedRow, truncatedRow), chart.SeverityWarning, "1 of 2 files needs attention b.wav: it is truncated", "b.wav separated, with a warning 20 dB", "it is truncated", "a.wav separated 50 dB")
	assertPageText(t, renderPage([]string{"x.dat"}, separatedRow), chart.SeverityWarning, "1 other file skipped: x.dat", "Skipped, as not recordings x.dat")
	assertPageText(t, renderPage(nil, separatedRow, truncatedRow, newRow("c.wav", quality.Failed, 60)), chart.SeverityError, "c.wav failed", "b.wav separated", "a.wav separated")
	assertPageText(t, renderPage(nil, batch.Row{File: "d.edf", Verdict: batch.StatusNotEvaluated}), chart.SeverityWarning, "d.edf: cleaned without a fit", "!0 dB", "!separated")
}

func TestPCAPage(t *testing.T) {
	sources, err := samples.Generate(slices.Repeat([]string{"uniform"}, 4), 2000, 1)
	if err != nil {
		t.Fatal(err)
	}
	mixed, err := samples.Mix(series.Signal{Block: sources}, samples.RandomMixing(4, 4, 5, 1))
	if err != nil {
		t.Fatal(err)
	}
	renderPage := func(o lmser.Options) []byte {
		r, err := pca.Fit(t.Context(), mixed, pca.Options{Options: o})
		if err != nil {
			t.Fatal(err)
		}
		return RenderPCA(r, "x", nil)
	}
	assertPageText(t, renderPage(lmser.Options{Components: 1}), chart.SeverityOK, "kept by 1 component ", "Cumulative", "!converge", "!Exact variance")
	assertPageText(t, renderPage(lmser.Options{Rule: "oja", Components: 2}), chart.SeverityOK,
		"oja converged", "degrees from the subspace of the exact components", "any linear combination", "Distance from the subspace", "!from the exact components")
	assertPageText(t, renderPage(lmser.Options{Rule: "gha", Components: 2}), chart.SeverityOK, "gha converged", "degrees from the exact components", "Exact variance", "!subspace")
	assertPageText(t, renderPage(lmser.Options{Rule: "oja", Components: 2, Updates: 1}), chart.SeverityWarning, "oja did not converge", "oja stopped", "1 update;", "Found by eig")
	assertPageText(t, renderPage(lmser.Options{Layers: []int{3, 2}, Updates: 300}), chart.SeverityWarning, "nonlinear-lmser did not converge", "network with layers of 3, 2", "do not add up", "!Cumulative")
	if description, converged := describeNetworkConvergence([]lmser.Point{{Error: 0.9}, {Update: 5, Error: 0.101}, {Update: 9, Error: 0.1}, {Update: 10, Error: 0.2}}, "10 updates"); !converged {
		t.Error(description)
	}
}

// newAlternatingSeparation returns a separation of three microphones, in which the first source is
// active in the first half and the second source in the second half.
func newAlternatingSeparation() Separation {
	const sampleCount = 8000
	rng, sources, input := dense.NewRand(1), series.NewBlock(2, sampleCount), series.NewBlock(3, sampleCount)
	for k := range sampleCount {
		status := float32(rng.NormFloat64())
		sources.Row(2 * k / sampleCount)[k], input.Row(0)[k], input.Row(2)[k] = status, status, status
	}
	s := Separation{
		Input: series.Signal{Block: input, Rate: 4000, Audio: true}, Outputs: series.Signal{Block: sources, Rate: 4000, Audio: true, Channels: []series.Channel{{Name: "source_01"}, {Name: "source_02"}}},
		Status: quality.Separated, Converged: true,
	}
	names := s.Input.Info().Names()
	s.Sources = []Source{{Name: "source_01", Channel: names[2], OthersFell: 12}, {Name: "source_02", Channel: names[2], OthersFell: 25}}
	return s
}

func TestAudioPage(t *testing.T) {
	renderPage := func(modify func(*Separation)) []byte {
		s := newAlternatingSeparation()
		modify(&s)
		page, err := s.Render(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return page
	}
	maskPage := renderPage(func(s *Separation) { s.HasMasks = true })
	assertPageText(t, maskPage, chart.SeverityOK, "bleed reduced by an estimated 12 to 25 dB", "Before: ch3", "After: ch3 (source_01) Bleed reduced by 12 dB", "After: ch3 (source_02) Bleed reduced by 25 dB",
		"Who speaks when", "2 sources from 3 channels", "Time-frequency masks", "!Before: ch1", "!filter", "!nonlinearity", "!Convergence", "!flagged by a diagnostic", "!istortion", "!residual")
	if n := bytes.Count(maskPage, []byte("<audio")); n != 3 {
		t.Errorf("a microphone and its two outputs have %d players", n)
	}
	assertPageText(t, renderPage(func(s *Separation) { s.RemovesBleed = true }), chart.SeverityOK, "through a filter", "Bleed removal", "!Time-frequency masks")
	assertPageText(t, renderPage(func(s *Separation) {
		s.MixingColumns, s.Passes = dense.FromFunc(2, 3, func(i, c int) float64 { return float64(i + c) }), 1
	}), chart.SeverityOK,
		"Who speaks when", "Fitted nonlinearity", "Mixing matrix", "ch1", "ch2", "ch3", "in 1 pass over")
	assertPageText(t, renderPage(func(s *Separation) { s.Sources, s.Outputs = s.Sources[:1], series.Select(s.Outputs, []int{0}) }), chart.SeverityOK, "1 source from", "!in each track")

	assertPageText(t, renderPage(func(s *Separation) {
		s.IsDebleed, s.Files, s.Sources[0].Channel = true, []string{"host.wav", "guest.wav"}, "ch1"
	}), chart.SeverityOK, "After: ch1 Bleed reduced by 12 dB host.wav", "After: ch3 Bleed reduced by 25 dB guest.wav", "!source_01")

	assertPageText(t, renderPage(func(s *Separation) { s.ResidualDB, s.Sources[0].Distortion = -31, -24 }), chart.SeverityOK,
		"12 dB · distortion -24 dB", "not measured", "Distortion is the change", "no track holds, is at -31 dB")

	crosstalkPage := renderPage(func(s *Separation) {
		s.Diagnostics = []quality.Diagnostic{{Sources: []int{2}, From: 2000, To: 6000}, {Cause: quality.SourceCount}}
	})
	if highlights := regexp.MustCompile(`<u style="[^"]*"`).FindAll(crosstalkPage, -1); len(highlights) != 1 || !bytes.Contains(highlights[0], []byte("left:25%;width:50%;top:22px")) {
		t.Errorf("got the highlights %q, expected one over the middle half of source 2", highlights)
	}
	encodedImage := regexp.MustCompile(`at each time" src="data:image/png;base64,([^"]*)`).FindSubmatch(crosstalkPage)[1]
	activityImage, err := png.Decode(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(encodedImage)))
	if err != nil {
		t.Fatal(err)
	}
	for source := range 2 {
		for half := range 2 {
			if red, _, _, _ := activityImage.At(activityImage.Bounds().Dx()*(1+2*half)/4, source).RGBA(); (red < 0x8000) != (source == half) {
				t.Errorf("source %d is drawn wrongly in half %d", source+1, half+1)
			}
		}
	}
}
