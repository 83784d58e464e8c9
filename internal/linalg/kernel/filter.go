package kernel

import "unsafe"

// Correlate sets dst[t] to the sum of taps[k] x[t+k]. taps must not be empty, and dst must not overlap x.
func Correlate(dst, x, taps []float32) {
	x = x[:len(dst)+len(taps)-1]
	vectorCols := countVectorCols(len(dst))
	if vectorCols > 0 {
		correlate32(&asmArgs{count: [3]int{1: vectorCols, 2: len(taps)}, pointer: [6]unsafe.Pointer{unsafe.Pointer(&dst[0]), unsafe.Pointer(&x[0]), unsafe.Pointer(&taps[0])}})
	}
	for t := vectorCols; t < len(dst); t++ {
		var sum float32
		for k, tap := range taps {
			sum += tap * x[t+k]
		}
		dst[t] = sum
	}
}

// RunLength is the number of consecutive samples in a run of [ScaleRuns] and [ComputeRunPowers].
const RunLength = 16

// ScaleRuns sets each whole run k of dst to that of x times gains[k]. dst may alias x.
func ScaleRuns(dst, x, gains []float32) {
	gains = gains[:len(x)/RunLength]
	dst = dst[:len(gains)*RunLength]
	if vectorized && len(gains) > 0 {
		scaleRuns32(&asmArgs{count: [3]int{len(gains)}, pointer: [6]unsafe.Pointer{unsafe.Pointer(&dst[0]), unsafe.Pointer(&x[0]), unsafe.Pointer(&gains[0])}})
		return
	}
	for t := range dst {
		dst[t] = x[t] * gains[t/RunLength]
	}
}

// ComputeRunPowers sets powers[k] to the mean square of each whole run k of x.
func ComputeRunPowers(powers, x []float32) {
	powers = powers[:len(x)/RunLength]
	vectorRuns := 0
	if vectorized && len(powers) > 0 {
		vectorRuns = len(powers) &^ 3
		computeRunPowers32(&asmArgs{count: [3]int{vectorRuns}, pointer: [6]unsafe.Pointer{
			unsafe.Pointer(&powers[0]), unsafe.Pointer(&x[0]), unsafe.Pointer(&[1]float32{1.0 / RunLength}),
		}})
	}
	for k := vectorRuns; k < len(powers); k++ {
		var sum float32
		for _, v := range x[k*RunLength:][:RunLength] {
			sum += v * v
		}
		powers[k] = sum / RunLength
	}
}
