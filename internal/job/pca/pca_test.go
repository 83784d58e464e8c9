package pca_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// generateCorrelatedChannels returns four correlated channels, with means 0, 1, 2 and 3.
func generateCorrelatedChannels(t *testing.T) series.Signal {
	t.Helper()
	sources, err := samples.Generate([]string{"uniform", "uniform", "sine", "uniform"}, 3000, 1)
	if err != nil {
		t.Fatal(err)
	}
	mixture, err := samples.Mix(series.Signal{Block: sources}, samples.RandomMixing(4, 4, 10, 1))
	if err != nil {
		t.Fatal(err)
	}
	signal, err := series.Load(t.Context(), mixture)
	if err != nil {
		t.Fatal(err)
	}
	for i := range signal.Rows {
		for k := range signal.Cols {
			signal.Row(i)[k] += float32(i)
		}
	}
	return signal
}

func fitAndProject(t *testing.T, signal series.Signal, o lmser.Options) (*bss.PCAResult, series.Signal) {
	t.Helper()
	result, err := bss.PCA(t.Context(), signal, bss.PCAOptions{Options: o})
	if err != nil {
		t.Fatal(err)
	}
	lazy, err := result.Project(signal)
	if err != nil {
		t.Fatal(err)
	}
	projected, err := series.Load(t.Context(), lazy)
	if err != nil {
		t.Fatal(err)
	}
	return result, projected
}

func toObservationMatrix(x series.Block) *mat.Dense {
	observations := mat.NewDense(x.Cols, x.Rows, nil)
	observations.Apply(func(k, i int, _ float64) float64 { return float64(x.Row(i)[k]) }, observations)
	return observations
}

func TestPCAAgreesWithGonum(t *testing.T) {
	signal := generateCorrelatedChannels(t)
	var pc stat.PC
	var vectors mat.Dense
	if !pc.PrincipalComponents(toObservationMatrix(signal.Block), nil) {
		t.Fatal("gonum failed")
	}
	pc.VectorsTo(&vectors)
	expected := pc.VarsTo(nil)
	floats.Scale(float64(signal.Cols-1)/float64(signal.Cols), expected)

	for _, rule := range []lmser.Rule{lmser.Eig, lmser.WeightedLMSER} {
		result, projected := fitAndProject(t, signal, lmser.Options{Rule: rule, Components: 2})
		if !floats.EqualApprox(result.Variance, expected[:2], 1e-5) || math.Abs(result.Error-expected[2]-expected[3]) > 1e-5 ||
			!floats.EqualApprox(result.Mean, []float64{0, 1, 2, 3}, 1e-5) {
			t.Errorf("%s: variances %v, error %v, mean %v; all variances are %v", rule, result.Variance, result.Error, result.Mean, expected)
		}
		for i, row := range result.Components {
			cosine := floats.Dot(row, mat.Col(nil, i, &vectors))
			mean, variance := stat.PopMeanVariance(mat.Col(nil, i, toObservationMatrix(projected.Block)), nil)
			if math.Abs(cosine) < 1-1e-8 || math.Abs(mean) > 1e-5 || math.Abs(variance-expected[i]) > 1e-5 {
				t.Errorf("%s, component %d: cosine %v; its signal has mean %v and variance %v", rule, i+1, cosine, mean, variance)
			}
		}
	}
}

func TestPCAExcludesMissingSamplesAndChannels(t *testing.T) {
	signal := generateCorrelatedChannels(t)
	for k := range signal.Cols {
		signal.Row(1)[k] = float32(math.NaN())
	}
	signal.Row(0)[10], signal.Row(3)[11] = float32(math.NaN()), float32(math.Inf(1))
	for _, o := range []lmser.Options{{Components: 2}, {Layers: []int{3, 2}, Updates: 2000}} {
		result, projected := fitAndProject(t, signal, o)
		notes := strings.Join(result.Notes, "\n")
		if result.Components[0][1] != 0 || result.Rank != 3 || !strings.Contains(notes, "channel ch2") || !strings.Contains(notes, "samples 10 to 10") {
			t.Errorf("components %v, rank %d, notes %q", result.Components, result.Rank, notes)
		}
		var missingIndices []int
		for k, v := range projected.Row(1) {
			if math.IsNaN(float64(v)) {
				missingIndices = append(missingIndices, k)
			}
		}
		if !slices.Equal(missingIndices, []int{10, 11}) {
			t.Errorf("layers %v: missing samples at %v", o.Layers, missingIndices)
		}
	}
}

func TestPCARankIgnoresRoundingError(t *testing.T) {
	signal := generateCorrelatedChannels(t)
	for k := range signal.Cols {
		signal.Row(3)[k] = (signal.Row(0)[k] + signal.Row(1)[k]) / 3
	}
	_, err := bss.PCA(t.Context(), signal, bss.PCAOptions{Components: 4})
	if err == nil || !strings.Contains(err.Error(), "rank 3") {
		t.Errorf("got %v", err)
	}
}
