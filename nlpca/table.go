package nlpca

import "github.com/bss/bss/series"

// The table of a nonlinearity covers |y| < 16 standard deviations. The interpolation error is
// g”(y) / (8 segmentsPerUnit²), or 8e-6 g”(y). Zero is the centre of a segment, so g is not evaluated
// where it may have a discontinuity or a removable singularity.
const (
	segmentsPerUnit = 128
	segmentCount    = 32*segmentsPerUnit + 1
	tableOrigin     = segmentCount / 2.0 // the fractional segment index of y = 0
)

// table is the piecewise-linear interpolant of a nonlinearity.
type table struct {
	segments [segmentCount]struct{ intercept, slope float32 }
	exact    func(y float64) (g, dg float64) // for arguments outside the table
}

// Tabulate returns n if it has a SIMD kernel, and otherwise its piecewise-linear interpolant, whose
// cost does not depend on that of n.Eval. [Fit] does this itself.
func (n Nonlinearity) Tabulate() Nonlinearity {
	if n.applyBlock != nil || n.Eval == nil {
		return n
	}
	t := &table{exact: n.Eval}
	left, _ := n.Eval(-tableOrigin / segmentsPerUnit)
	for k := range t.segments {
		knot := (float64(k+1) - tableOrigin) / segmentsPerUnit
		right, _ := n.Eval(knot)
		slope := (right - left) * segmentsPerUnit
		t.segments[k].intercept, t.segments[k].slope = float32(right-slope*knot), float32(slope)
		left = right
	}
	return Nonlinearity{Name: n.Name, Eval: t.evaluate, applyBlock: t.apply}
}

func (t *table) evaluate(y float64) (g, dg float64) {
	position := y*segmentsPerUnit + tableOrigin
	if !(position >= 0 && position < segmentCount) {
		return t.exact(y)
	}
	segment := t.segments[int(position)]
	return float64(segment.intercept) + float64(segment.slope)*y, float64(segment.slope)
}

// apply implements [Nonlinearity.Apply].
func (t *table) apply(dst, y series.Block, derivativeSums []float64) {
	const maxRunLength = 1024 // bounds the rounding error of a float32 sum
	for i := range y.Rows {
		for out, in := dst.Row(i), y.Row(i); len(in) > 0; {
			count, slopeSum := t.interpolate(out, in[:min(len(in), maxRunLength)])
			derivativeSums[i] += float64(slopeSum)
			if count == 0 {
				g, dg := t.exact(float64(in[0]))
				out[0], count = float32(g), 1
				derivativeSums[i] += dg
			}
			out, in = out[count:], in[count:]
		}
	}
}

// interpolate sets dst to g(y), up to the first element of y that is outside the table. It returns the
// number of elements set and the sum of their slopes. The loop has no calls, so it stays in registers.
func (t *table) interpolate(dst, y []float32) (count int, slopeSum float32) {
	dst = dst[:len(y)]
	for k, v := range y {
		index := uint(int(v*segmentsPerUnit + tableOrigin))
		if index >= segmentCount {
			return k, slopeSum
		}
		segment := &t.segments[index]
		dst[k] = segment.intercept + segment.slope*v
		slopeSum += segment.slope
	}
	return len(y), slopeSum
}
