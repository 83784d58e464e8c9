package series

import (
	"fmt"
	"slices"
	"testing"
)

func loadRows(t *testing.T, r Reader) (out [][]float32) {
	t.Helper()
	s, err := Load(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	for i := range s.Rows {
		out = append(out, s.Row(i))
	}
	return out
}

func TestStackSelectAndSection(t *testing.T) {
	long := Signal{Block: FromRows([]float64{1, 2, 3}, []float64{4, 5, 6})}
	short := Signal{Block: FromRows([]float32{7, 8})}
	for name, c := range map[string]struct {
		r        Reader
		expected [][]float32
	}{
		"stack pads":      {Stack(long, short), [][]float32{{1, 2, 3}, {4, 5, 6}, {7, 8, 0}}},
		"stack truncates": {Stack(short, long), [][]float32{{7, 8}, {1, 2}, {4, 5}}},
		"select reorders": {Select(long, []int{1, 0}), [][]float32{{4, 5, 6}, {1, 2, 3}}},
		"select repeats":  {Select(long, []int{0, 0}), [][]float32{{1, 2, 3}, {1, 2, 3}}},
		"section slices":  {Section(long, 1, 2), [][]float32{{2}, {5}}},
	} {
		if got := loadRows(t, c.r); !slices.EqualFunc(got, c.expected, slices.Equal) {
			t.Errorf("%s: got %v, expected %v", name, got, c.expected)
		}
	}
}

func TestOutOfRangeReadFailsUnlessPadded(t *testing.T) {
	s, dst := Signal{Block: FromRows([]float32{1, 2})}, FromRows([]float32{9, 9, 9, 9})
	if s.ReadAt(dst, 0) == nil {
		t.Error("ReadAt read past the end")
	}
	if err := ReadPadded(s, dst, -1); err != nil || !slices.Equal(dst.Row(0), []float32{0, 1, 2, 0}) {
		t.Errorf("ReadPadded gave %v, %v", dst.Row(0), err)
	}
}

func TestFromRowsPadsShortRowWithNaN(t *testing.T) {
	b := FromRows([]float64{1, 2, 3}, []float64{4})
	if got := fmt.Sprint(b.Row(0), b.Row(1)); got != "[1 2 3] [4 NaN NaN]" {
		t.Error(got)
	}
}

func TestSelectRepeatsChannelsWithEqualMetadata(t *testing.T) {
	x := Signal{Block: FromRows([]float32{1, 2}, []float32{3, 4}), Channels: []Channel{{Name: "mic"}, {Name: "mic"}}}
	for _, channels := range [][]int{{0, 0}, {1, 1}, {0, 1}, {1, 0}} {
		if got, expected := loadRows(t, Select(x, channels)), [][]float32{x.Row(channels[0]), x.Row(channels[1])}; !slices.EqualFunc(got, expected, slices.Equal) {
			t.Errorf("channels %v: got %v, expected %v", channels, got, expected)
		}
	}
}
