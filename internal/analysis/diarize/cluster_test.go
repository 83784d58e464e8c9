package diarize

import (
	"slices"
	"testing"

	"github.com/bss/bss/series"
)

// newScalarClustering returns a clustering of full-weight blocks that each have one scalar feature.
// A block starts in cluster 0 if its feature is positive, and otherwise in cluster 1.
func newScalarClustering(features []float64) *clustering {
	n := len(features)
	c := &clustering{
		fullBand:     similarity{series.NewMatrix[float64](n, n), series.NewMatrix[float64](n, n)},
		blockWeights: slices.Repeat([]float64{1}, n),
		scale:        1,
		labels:       make([]int, n),
		clusterCount: 2,
	}
	for i, feature := range features {
		if feature < 0 {
			c.labels[i] = 1
		}
		for j := range features {
			c.fullBand.sums.Row(i)[j], c.fullBand.weights.Row(i)[j] = feature*features[j], 1
		}
	}
	return c
}

func TestResegmentSuppressesSpuriousSpeakerChanges(t *testing.T) {
	var features []float64
	var expected []int
	for _, segment := range []struct {
		blockCount int
		feature    float64
		label      int
	}{
		{10, 1, 0},
		{1, -0.4, 0}, // nearer to speaker 1, but by less than the penalty of two changes
		{10, 1, 0},
		{3, -1, 1}, // a short turn that outweighs that penalty
		{10, 1, 0},
		{20, -1, 1},
	} {
		features = append(features, slices.Repeat([]float64{segment.feature}, segment.blockCount)...)
		expected = append(expected, slices.Repeat([]int{segment.label}, segment.blockCount)...)
	}
	c := newScalarClustering(features)
	c.resegment()
	if !slices.Equal(c.labels, expected) {
		t.Errorf("got labels %v, expected %v", c.labels, expected)
	}
}
