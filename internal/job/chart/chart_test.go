package chart

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"html"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	_ "github.com/bss/bss/internal/rapidseed"
	"github.com/bss/bss/series"
)

func TestPageEscapesText(t *testing.T) {
	const name = `"'><script>%s&amp;`
	names := slices.Repeat([]string{name}, 13)
	heading, _ := RenderIntervals(name, nil, 0)
	page := string(RenderPage(name, name,
		RenderSection(name, RenderParagraph("%s", name)), RenderCommand(name), RenderList(name, names), RenderBanner(SeverityOK, name, name), RenderLink(name, name), RenderAnchorLink(name, name),
		RenderCard(name, name, name, HTML{}), RenderTable([]any{name, heading}, [][]any{{name, Severity(name), RenderTextCell(name)}}),
		RenderWeights(name, names[:1], names[:1], mat.NewDense(1, 1, nil)), RenderWeights(name, names, names, mat.NewDense(13, 13, nil)),
		Chart{Title: name, X: Axis{Label: name}, Y: Axis{Label: name}, Curves: []Curve{{Name: name}}}.Render(),
	))
	for _, fragment := range []string{"<script", `"'`, "%!"} {
		if strings.Contains(page, fragment) {
			t.Errorf("the page contains unescaped %s", fragment)
		}
	}
	if !strings.Contains(html.UnescapeString(page), "<h1>"+name+"</h1>") {
		t.Error("the title was altered")
	}
}

func TestIsPage(t *testing.T) {
	reportPath, foreignPath := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	if err := errors.Join(os.WriteFile(reportPath, RenderPage("bss batch", "x"), 0o666), os.WriteFile(foreignPath, []byte("<!DOCTYPE html>"), 0o666)); err != nil {
		t.Fatal(err)
	}
	if !IsPage(reportPath, "bss batch") || !IsPage(reportPath, "") || IsPage(reportPath, "bss pca") || IsPage(foreignPath, "") || IsPage(reportPath+"x", "") {
		t.Error("IsPage misclassified a file")
	}
}

func TestRenderLinkEscapesPath(t *testing.T) {
	href := regexp.MustCompile(`href="([^"]*)"`)
	baseURL := &url.URL{Scheme: "file", Path: "/out/"}
	for _, path := range []string{"a b/#1?.wav", "100%/%41.wav", "javascript:x", `<é>&"'`, "caf\xe9.wav"} {
		link, err := baseURL.Parse(html.UnescapeString(href.FindStringSubmatch(RenderLink("", path).String())[1]))
		if err != nil || link.Scheme != "file" || link.Path != "/out/"+path {
			t.Errorf("the link to %q leads to %v (%v)", path, link, err)
		}
	}
}

func TestChartRendersArbitraryValues(t *testing.T) {
	value := rapid.OneOf(rapid.Float64Range(-1e100, 1e100), rapid.SampledFrom([]float64{0, 1, math.NaN(), math.Inf(1)})).
		Filter(func(v float64) bool { return v == 0 || !(math.Abs(v) < 1e-100) })
	rapid.Check(t, func(t *rapid.T) {
		values, axis := rapid.SliceOfN(value, 0, 4).Draw(t, "values"), Axis{Log: rapid.Bool().Draw(t, "log")}
		chart := Chart{X: axis, Y: axis, Curves: []Curve{{X: values, Y: values}}}.Render().String()
		if strings.Contains(chart, "NaN") || strings.Contains(chart, "Inf") || !strings.Contains(chart, "</i>") {
			t.Fatal(chart)
		}
	})
}

func TestComputeTicks(t *testing.T) {
	for expected, axis := range map[string]Axis{
		"−0.2 0 0.2 0.4 0.6": {Min: -0.25, Max: 0.6},
		"0 5k 10k 15k 20k":   {Max: 24000},
		"100 300 1k 3k":      {Min: 40, Max: 8000, Log: true},
		"0 5e−14 1e−13":      {Max: 1.3e-13},
		"Fp1 Fp2":            NewIndexAxis("", 2, []string{"Fp1", "Fp2"}),
	} {
		var got []string
		for _, v := range axis.computeTicks(5) {
			got = append(got, axis.formatTick(v))
		}
		if strings.Join(got, " ") != expected {
			t.Errorf("got ticks %v, expected %s", got, expected)
		}
	}
}

func generateSine(sampleCount int, cyclesPerSample, amplitude float64) []float64 {
	x := make([]float64, sampleCount)
	for t := range x {
		x[t] = amplitude * math.Sin(2*math.Pi*cyclesPerSample*float64(t))
	}
	return x
}

func TestSummaryLocatesTonesPeaksAndMissingSamples(t *testing.T) {
	const sampleCount, rate = 96_000, 8000
	highLevel, lowLevel := generateSine(sampleCount, 300.0/rate, 1e6), generateSine(sampleCount, 2000.0/rate, 1e-12)
	highLevel[sampleCount/4] = 3e6
	for i := sampleCount / 2; i < sampleCount*3/4; i++ {
		highLevel[i] = math.NaN()
	}
	s, err := NewSignalSummary(t.Context(), series.Signal{Block: series.FromRows(highLevel, lowLevel), Rate: rate, Audio: true}, 0, sampleCount)
	if err := cmp.Or(err, s.ComputeSpectra(t.Context())); err != nil {
		t.Fatal(err)
	}
	for c, expected := range []float64{300, 2000} {
		power := s.power[c].Row(10)
		if got := s.computeBandFrequency(float64(slices.Index(power, slices.Max(power))) + 0.5); math.Abs(got/expected-1) > 0.06 {
			t.Errorf("the tone of %g Hz is drawn at %g Hz", expected, got)
		}
	}
	if maxima := s.maxima.Row(0); slices.Index(maxima, 3e6) != s.columnCount/4 {
		t.Errorf("the peak is in column %d of %d", slices.Index(maxima, 3e6), s.columnCount)
	}
	if subpathCount := strings.Count(s.RenderWaveform(0, "", "").String(), " Z"); subpathCount != 2 {
		t.Errorf("a waveform with one missing interval has %d subpaths, expected 2", subpathCount)
	}
	if startSample := s.FindMostActiveInterval(sampleCount / 8); startSample > sampleCount*3/8 && startSample < sampleCount*3/4 {
		t.Errorf("the excerpt from %d overlaps the missing samples", startSample)
	}
}

func TestDegenerateSignalsRenderWithoutNaN(t *testing.T) {
	for _, sampleCount := range []int{1, 7, 481} {
		block := series.FromRows(make([]float64, sampleCount), slices.Repeat([]float64{math.NaN()}, sampleCount), generateSine(sampleCount, 0.1, 3e38))
		s, err := NewSignalSummary(t.Context(), series.Signal{Block: block}, 0, sampleCount)
		if err := cmp.Or(err, s.ComputeSpectra(t.Context())); err != nil {
			t.Fatal(err)
		}
		for c := range block.Rows {
			if charts := Join(s.RenderWaveform(c, "", ""), s.RenderSpectrum(c), s.RenderDistribution(c)).String(); strings.Contains(charts, "NaN") {
				t.Errorf("channel %d of %d samples: %s", c, sampleCount, charts)
			}
		}
	}
}

func TestRenderPlayersNormalizesPeak(t *testing.T) {
	players, err := RenderPlayers(t.Context(), series.Signal{Block: series.FromRows([]float64{0, 0.001, -0.002}), Rate: 8000, Audio: true})
	if err != nil {
		t.Fatal(err)
	}
	file, err := base64.StdEncoding.DecodeString(regexp.MustCompile(`base64,([^"]*)`).FindStringSubmatch(players[0].String())[1])
	if expected := []byte{0, 0, 0x33, 0x33, 0x9a, 0x99}; err != nil || !bytes.HasSuffix(file, expected) { // 0, 0.4, -0.8
		t.Errorf("got % x (%v), expected the suffix % x", file, err, expected)
	}
}
