package online

// windowsPerAge is the ratio of the schedule's age to the window length of the running means,
// until the window reaches the full time constant.
const windowsPerAge = 3

// forgettingSchedule sets the forgetting factor. Forgetting is fast after a start or a change of the mixing,
// when the estimate is unreliable, and slows until it reaches TimeConstant.
type forgettingSchedule struct {
	TimeConstant float64 // hops
	Age          float64 // hops used for training since the last change
}

// Rate returns the weight of the next hop in the running means.
func (f forgettingSchedule) Rate() float64 {
	return max(1/f.TimeConstant, windowsPerAge/(f.Age+4*windowsPerAge))
}

// Progress rises from 0 to 1 during the warm-up, which lasts 1.5 time constants or at most 200 hops.
func (f forgettingSchedule) Progress() float64 { return min(f.Age/min(1.5*f.TimeConstant, 200), 1) }

// IsWarmedUp reports whether Progress has reached 1.
func (f forgettingSchedule) IsWarmedUp() bool { return f.Progress() == 1 }

// skipWarmUp advances the schedule to its steady state, for weights that are known to be accurate.
func (f *forgettingSchedule) skipWarmUp() { f.Age = windowsPerAge * f.TimeConstant }
