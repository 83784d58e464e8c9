package format

import (
	"fmt"
	"math"
)

// IsSameRate reports whether two sample rates differ only by rounding error.
func IsSameRate(a, b float64) bool { return math.Abs(a-b) <= 1e-9*b }

// DescribeRateChange returns a note if storedRate differs from rate, or else nil.
func DescribeRateChange(rate, storedRate float64) []string {
	if IsSameRate(storedRate, rate) {
		return nil
	}
	return []string{fmt.Sprintf("the sample rate of %g Hz is stored as %g Hz", rate, storedRate)}
}
