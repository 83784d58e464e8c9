package online

import "math"

// changeDetector detects correlation between the outputs, which indicates that the mixing has
// changed faster than the tracker can adapt.
type changeDetector struct {
	// mean is the short-term running mean of each output pair's correlation, and variance is the
	// variance of the per-hop correlation about that mean.
	mean, variance matrix
	maxCorrelation float64 // largest magnitude in mean
}

// detectChange updates the statistics with r, the output covariance of one hop, and reports whether
// any correlation is statistically significant.
func (d *changeDetector) detectChange(r matrix, schedule forgettingSchedule) (isChanged bool) {
	const (
		powerFloor                 = 0.1 // added to the output powers, to discount slight crosstalk into an inactive source
		thresholdZScore            = 8
		minThreshold, maxThreshold = 0.1, 0.4 // range of the correlation threshold
	)
	rate, slowRate := 1/max(16, schedule.TimeConstant/8), 1/min(schedule.Age+4, 4*schedule.TimeConstant)
	d.maxCorrelation = 0
	for i := range r.Rows {
		mean, variance := d.mean.Row(i), d.variance.Row(i)
		for j := range i {
			innovation := r.Row(i)[j]/math.Sqrt((r.Row(i)[i]+powerFloor)*(r.Row(j)[j]+powerFloor)) - mean[j]
			mean[j] += rate * innovation
			variance[j] += slowRate * (innovation*innovation - variance[j])
			threshold := maxThreshold
			if schedule.IsWarmedUp() {
				threshold = min(max(minThreshold, thresholdZScore*math.Sqrt(variance[j]*rate/2)), maxThreshold)
			}
			d.maxCorrelation, isChanged = max(d.maxCorrelation, math.Abs(mean[j])), isChanged || math.Abs(mean[j]) > threshold
		}
	}
	return isChanged
}
