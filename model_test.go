package bss_test

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/analysis/spatial"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/series"
)

// listStoredModels returns the fixtures of released model formats. They must never be edited.
func listStoredModels() []string { return Must(filepath.Glob("testdata/model-*.json")) }

func TestStoredModelsRoundTrip(t *testing.T) {
	for _, path := range listStoredModels() {
		stored := bytes.TrimSpace(Must(os.ReadFile(path)))
		if encoded := Must(json.Marshal(Must(bss.LoadModel(path)))); !bytes.Equal(encoded, regexp.MustCompile(`version":\d`).ReplaceAll(stored, []byte(`version":3`))) {
			t.Errorf("%s came back as %s", path, encoded)
		}
	}
}

// generateProbeSignal returns a deterministic input for model, in which each channel in turn has the highest level.
func generateProbeSignal(model *bss.Model, sampleCount int) series.Signal {
	x := series.Signal{Block: series.NewBlock(len(model.Channels), sampleCount), Rate: model.Rate}
	for c := range x.Rows {
		for k := range sampleCount {
			x.Row(c)[k] = float32(float64((k*k*(c+2)+7*k)%1009)/1009 - 0.5)
			if k/500%x.Rows != c {
				x.Row(c)[k] /= 4
			}
		}
	}
	return x
}

// sources.json has every 250th sample of each model's output for the probe signal, from the release that wrote its format version.
func TestStoredModelsReproduceStoredSignals(t *testing.T) {
	var stored map[string][][]float32
	if err := json.Unmarshal(Must(os.ReadFile("testdata/sources.json")), &stored); err != nil {
		t.Fatal(err)
	}
	for _, path := range listStoredModels() {
		model, expected := Must(bss.LoadModel(path)), stored[filepath.Base(path)]
		sources := LoadSignal(Must(model.Apply(generateProbeSignal(model, 3000))))
		if sources.Rows != len(expected) {
			t.Fatalf("%s gives %d sources, expected %d", path, sources.Rows, len(expected))
		}
		for k := range expected {
			var got []float32
			for sample := 50; sample < sources.Cols; sample += 250 {
				got = append(got, sources.Row(k)[sample])
			}
			if !(MeasureSNR(expected[k], got) > 60) {
				t.Errorf("%s: source %d is %v, expected %v", path, k+1, got, expected[k])
			}
		}
	}
}

func TestSourceImagesSumToCenteredInput(t *testing.T) {
	model := Must(bss.LoadModel("testdata/model-v1-instant.json"))
	x := series.Signal{Block: series.FromRows([]float64{23}, []float64{9}, []float64{15}), Channels: []series.Channel{{Name: "CZ"}, {Name: "EOG"}, {Name: "fp1"}}}
	sum := Must(series.Load(t.Context(), Must(model.Image(x, 0, 1))))
	if got := []float32{sum.Row(0)[0], sum.Row(1)[0], sum.Row(2)[0]}; !slices.Equal(got, []float32{3, 0, 5}) {
		t.Errorf("got %v", got)
	}
	x.Channels[0].Name = "Pz"
	if _, err := model.Apply(x); err == nil || !strings.Contains(err.Error(), `needs channel "Cz"`) {
		t.Errorf("a missing channel gave %v", err)
	}
}

func TestLoadModelRejectsMalformedFiles(t *testing.T) {
	valid := string(Must(os.ReadFile("testdata/model-v1-instant.json")))
	for expected, text := range map[string]string{
		"upgrade bss":       strings.Replace(valid, `version":1`, `version":4`, 1),
		"no format_version": `{"verdict":"separated"}`,
		"positive integer":  strings.Replace(valid, `version":1`, `version":1.0`, 1),
		"a row of 3":        strings.Replace(valid, "[-1,0,2]", "[-1,0]", 1),
		"not a model.json":  "null",
		"holds null":        strings.Replace(valid, "[-1,0,2]", "[-1,null,2]", 1),
		"range of float32":  strings.Replace(valid, "[-1,0,2]", "[-1,1e300,2]", 1),
		"unexpected end":    valid[:20],
	} {
		path := filepath.Join(t.TempDir(), "m.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := bss.LoadModel(path); err == nil || !strings.Contains(err.Error(), expected) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestModelMarshalsEquallyByValueAndPointer(t *testing.T) {
	for _, path := range listStoredModels() {
		model := Must(bss.LoadModel(path))
		if byValue, byPointer := Must(json.Marshal(*model)), Must(json.Marshal(model)); !bytes.Equal(byValue, byPointer) {
			t.Errorf("%s: by value it is %s", path, byValue)
		}
	}
}

func TestInconsistentModelsAreRejectedWithBoundedAllocation(t *testing.T) {
	encodeFloats := func(value float32, count int) string {
		return string(Must(json.Marshal(spatial.Floats(slices.Repeat([]float32{value}, count)))))
	}
	for _, c := range []struct{ model, key, value, expected string }{
		{"turns", "size", "1099511627776", "invalid FFT size"},
		{"turns", "bins", "1", "invalid FFT size"},
		{"turns", "dimensions", "1000000", "dimensions"},
		{"turns", "classes", "4611686018427387904", "classes"},
		{"turns", "sweeps", "1000000000", "sweeps"},
		{"turns", "noise", encodeFloats(-1, 65), "negative"},
		{"turns", "noise", encodeFloats(1, 64), "complete rows"},
		{"turns", "microphones", "[0,1,7]", "microphones"},
		{"turns", "gains", "[1,0,1]", "gain"},
		{"panned", "covariances", encodeFloats(1, 12), "positive definite"},
		{"panned", "covariances", encodeFloats(float32(math.NaN()), 12), "out of range"},
		{"panned", "covariances", `"AAA="`, "truncated"},
		{"panned", "tracks", `[{"class":3,"microphone":0}]`, "tracks"},
		{"panned", "tracks", "[" + strings.Repeat("{},", 3<<20) + "{}]", "more values"},
		{"panned", "named", `false,"unmixing":[[1,0]]`, "matrices beside"},
		{"bleed", "size", "16384", "complete rows"},
		{"bleed", "leaks", encodeFloats(-1, 8*65), "negative"},
		{"bleed", "frame", "1073741824", "power of two"},
		{"bleed", "mixing", `"instant"`, "mixing"},
		{"delays", "delays", "[1099511627776,0]", "delays"},
		{"delays", "delays", "[3]", "delays"},
		{"bleed", "named", `true,"unchanged":[2]`, "unchanged"},
	} {
		field := regexp.MustCompile(`"` + c.key + `":("[^"]*"|\[[^]]*]|\w+)`)
		text := field.ReplaceAllLiteral(Must(os.ReadFile("testdata/model-v2-"+c.model+".json")), []byte(`"`+c.key+`":`+c.value))
		var err error
		if allocatedBytes := measureAllocatedBytes(func() { err = new(bss.Model).UnmarshalJSON(text) }); err == nil || !strings.Contains(err.Error(), c.expected) || allocatedBytes > 8<<20 {
			t.Errorf("%s with a modified %s: got %v after %d bytes, expected %q", c.model, c.key, err, allocatedBytes, c.expected)
		}
	}
}

func measureAllocatedBytes(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func FuzzModel(f *testing.F) {
	for _, path := range listStoredModels() {
		f.Add(Must(os.ReadFile(path)))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		const sampleCount = 50
		var model bss.Model
		allocatedBytes := measureAllocatedBytes(func() {
			if json.Unmarshal(text, &model) != nil {
				return
			}
			sources, err1 := model.Apply(generateProbeSignal(&model, sampleCount))
			image, err2 := model.Image(generateProbeSignal(&model, sampleCount), 0)
			if err1 != nil || err2 != nil {
				return
			}
			if y, x := LoadSignal(sources), LoadSignal(image); y.Cols != sampleCount || y.Rows != model.Sources() || x.Cols != sampleCount || x.Rows != len(model.Channels) {
				t.Errorf("an accepted model gave %d x %d sources and %d x %d images", y.Rows, y.Cols, x.Rows, x.Cols)
			}
		})
		if allocatedBytes > 1<<30 {
			t.Errorf("a model of %d bytes allocated %d", len(text), allocatedBytes)
		}
	})
}
