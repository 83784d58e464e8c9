package online

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/series"
)

const (
	hopSeconds = 0.016
	maxHopSize = 8192 // samples
	// simdLanes is the number of samples that the vector kernels process at a time.
	simdLanes = 16
	// diagonalLoading is the noise power assumed in every channel, relative to the channel's power. It keeps
	// the covariance invertible when channels are duplicated.
	diagonalLoading = 1e-10
	// accuratePriorWeight is the weight of a known-accurate initial estimate, relative to an arbitrary one.
	accuratePriorWeight = 30
)

// sharedState is the state that an InstantaneousTracker shares with its updater: the weights, and the latest hop.
type sharedState struct {
	w, a matrix       // unmixing matrix and transposed mixing matrix: one row per unit-power source
	x    series.Block // the latest hop, [channels x samples]
	x64  matrix       // x in float64
	c, r matrix       // covariances of the hop's channels, and of its outputs
	// isIdentified reports whether a source's mixing vector has been estimated, and has not changed since.
	isIdentified func(source int) bool
	workspace
}

// updater is an adaptive algorithm that updates a sharedState.
type updater interface {
	// restartStatistics discards all state except the weights, which become a prior of weight priorWeight.
	restartStatistics(priorWeight float64)
	// rescaleRow adjusts the statistics after a row of the weights was multiplied by factor.
	rescaleRow(row int, factor float64)
	// updateWeights updates the weights from the latest hop, which has weight rate in the running means.
	// It returns false on numerical failure.
	updateWeights(rate float64) bool
}

// InstantaneousTracker tracks instantaneous mixing, in hops of about 16 ms. It is not safe for concurrent use.
type InstantaneousTracker struct {
	supervisor
	sharedState
	updater  updater
	schedule forgettingSchedule
	order    permutation
	detector changeDetector
	status   Status

	longTermCovariance  matrix // of the channels
	previousMixing      matrix // before the latest detected change
	isChangeUnconfirmed bool   // no source has yet been seen to move since that change
	// needsRestart means that the updater must restart from currentWeights.
	needsRestart bool
	// The weights and the channel means from before a channel went flat.
	checkpointWeights matrix
	checkpointMean    []float64

	crossfade
}

// NewInstantaneousTracker returns a tracker that starts from settings.Unmixing, or else from the identity.
func NewInstantaneousTracker(settings Settings) (*InstantaneousTracker, error) {
	n := settings.Channels
	hopSize := max(int(min(settings.SampleRate*hopSeconds, maxHopSize)), 2*simdLanes, 2*n) / simdLanes * simdLanes
	hopDuration := float64(hopSize) / settings.SampleRate
	t := &InstantaneousTracker{
		supervisor: newSupervisor(n, hopDuration), schedule: forgettingSchedule{TimeConstant: max(settings.TimeConstantSeconds/hopDuration, 4)}, order: newPermutation(n), crossfade: newCrossfade(n, hopSize),
		longTermCovariance: newMatrix(n), previousMixing: newMatrix(n), detector: changeDetector{mean: newMatrix(n), variance: newMatrix(n)}, checkpointWeights: newMatrix(n), checkpointMean: make([]float64, n), needsRestart: true,
		w: newMatrix(n), a: newMatrix(n), c: newMatrix(n), r: newMatrix(n), workspace: newWorkspace(n),
		x: series.NewBlock(n, hopSize), x64: series.NewMatrix[float64](n, hopSize),
	}
	t.isIdentified = func(source int) bool { return t.schedule.IsWarmedUp() || t.order.isUnmoved[source] }
	var err error
	if settings.Rule == nil {
		t.updater = newIterativeProjection(&t.sharedState)
	} else {
		t.updater, err = newLearningRule(&t.sharedState, *settings.Rule, int(min(settings.TimeConstantSeconds*settings.SampleRate, 1e9)))
	}
	if err == nil && settings.Unmixing != nil {
		err = t.loadModel(settings)
	}
	return t, err
}

func (t *InstantaneousTracker) loadModel(settings Settings) error {
	unmixing, err := instantaneous.ExtendToSquare(settings.Unmixing, settings.Patterns)
	if err != nil {
		return err
	}
	copy(t.Mean, settings.Mean)
	t.currentWeights.Copy(dense.View(unmixing))
	t.beginHop()
	t.beginHop()
	t.schedule.skipWarmUp()
	return nil
}

// Latency implements [Tracker]. It is zero.
func (*InstantaneousTracker) Latency() int { return 0 }

// Snapshot returns copies of the unmixing matrix and the channel means. While a channel is flat,
// it returns the checkpoint from before that.
func (t *InstantaneousTracker) Snapshot() (unmixing *mat.Dense, mean []float64) {
	w, mean := t.currentWeights, t.Mean
	if t.hasCheckpoint {
		w, mean = t.checkpointWeights, t.checkpointMean
	}
	return mat.NewDense(w.Rows, w.Cols, slices.Clone(w.Data)), slices.Clone(mean)
}

// Process separates src into dst, which has the same shape and may be src itself.
func (t *InstantaneousTracker) Process(dst, src series.Block) {
	for from := 0; from < src.Cols; {
		to := min(src.Cols, from+t.x.Cols-t.bufferedCount)
		t.unmixSamples(dst.Slice(from, to), src.Slice(from, to), t.Gate)
		from = to
		if t.bufferedCount == t.x.Cols {
			t.endHop()
			t.beginHop()
		}
	}
}

// Status implements [Tracker].
func (t *InstantaneousTracker) Status() Status {
	t.status.WarmedUp, t.status.MaxCorrelation = t.schedule.IsWarmedUp(), t.detector.maxCorrelation
	return t.completeStatus(t.status)
}

func (t *InstantaneousTracker) endHop() {
	if !t.admitHop(t.x, t.raw, t, t.schedule.IsWarmedUp()) {
		return
	}
	t.computeHopCovariance()
	if !t.adaptToHop() {
		t.recoverFromDivergence()
	}
}

func (t *InstantaneousTracker) saveCheckpoint() {
	copy(t.checkpointWeights.Data, t.currentWeights.Data)
	copy(t.checkpointMean, t.Mean)
}

func (t *InstantaneousTracker) restoreCheckpoint() {
	copy(t.currentWeights.Data, t.checkpointWeights.Data)
	copy(t.Mean, t.checkpointMean)
}

func (t *InstantaneousTracker) resetStatistics(isAccurate bool) {
	t.schedule.Age, t.needsRestart = 0, true
	if isAccurate {
		t.schedule.skipWarmUp()
	}
}

// computeHopCovariance sets t.c, with diagonal loading, and updates the long-term covariance.
func (t *InstantaneousTracker) computeHopCovariance() {
	convertPrecision(t.x64, t.x)
	clear(t.c.Data)
	kernel.AddGram(t.c, t.x64)
	kernel.MirrorLower(t.c)
	floats.Scale(1/float64(t.x.Cols), t.c.Data)
	for i, isFlat := range t.Flat {
		t.c.Row(i)[i] += diagonalLoading * t.SubstituteNoisePower(i)
		if isFlat {
			t.c.Row(i)[i] = t.SubstituteNoisePower(i)
		}
	}
	t.updateLongTermCovariance()
}

// updateLongTermCovariance adds the hop to the long-term covariance. That average restarts after a change,
// but retains the contribution of sources that have not been seen to move, which may only be inactive.
func (t *InstantaneousTracker) updateLongTermCovariance() {
	const timeConstantCount = 10
	slowRate := max(1/float64(t.AcceptedHops), 1/(timeConstantCount*t.schedule.TimeConstant))
	rate := max(slowRate, 1/(t.schedule.Age+2))
	updateRunningMean(t.longTermCovariance.Data, rate, 1, t.c.Data)
	if t.needsRestart {
		return
	}
	for j := range t.a.Rows {
		a, inactivity := t.a.Row(j), max(0, 1-t.r.Row(j)[j])
		for i := 0; t.isIdentified(j) && i < len(a); i++ {
			floats.AddScaled(t.longTermCovariance.Row(i), (rate-slowRate)*inactivity*a[i], a)
		}
	}
}

// adaptToHop updates the weights from the hop. It returns false if they diverged.
func (t *InstantaneousTracker) adaptToHop() bool {
	if t.needsRestart && !t.restartFromCurrentWeights() {
		return false
	}
	t.transformCovariance(t.r, t.w, t.c)
	if t.detector.detectChange(t.r, t.schedule) {
		t.handleChange()
	}
	if !t.updater.updateWeights(t.schedule.Rate()) || !t.normalizeWeights() {
		return false
	}
	t.schedule.Age++
	if !t.schedule.IsWarmedUp() {
		t.confirmChange()
	}
	t.order.accumulateActivity(t.a, t.r, t.longTermCovariance)
	t.order.updateAssignment(t.a, t.schedule)
	t.order.computeOutputWeights(t.currentWeights, t.w, t.a, t.longTermCovariance)
	return true
}

// handleChange restarts adaptation after a detected change of the mixing. Hops in which a source was inactive
// have such large weights in the statistics that these must be discarded: forgetting would be too slow.
func (t *InstantaneousTracker) handleChange() {
	t.isChangeUnconfirmed = t.isChangeUnconfirmed || t.schedule.IsWarmedUp()
	if t.schedule.Age > hysteresisRampHops || t.schedule.IsWarmedUp() {
		copy(t.previousMixing.Data, t.a.Data)
		t.order.markUnmovedSources(t.a, t.previousMixing, t.longTermCovariance)
		t.updater.restartStatistics(1)
	}
	t.schedule.Age = 0
}

// confirmChange finds the sources that have moved since a detected change, and counts the change if there are any.
func (t *InstantaneousTracker) confirmChange() {
	t.order.markUnmovedSources(t.a, t.previousMixing, t.longTermCovariance)
	if t.isChangeUnconfirmed && slices.Contains(t.order.isUnmoved, false) {
		t.isChangeUnconfirmed = false
		t.status.ChangeCount++
	}
}

func (t *InstantaneousTracker) restartFromCurrentWeights() bool {
	copy(t.w.Data, t.currentWeights.Data)
	if !t.normalizeWeights() {
		return false
	}
	priorWeight := 1.0
	if t.schedule.IsWarmedUp() {
		priorWeight = accuratePriorWeight
	}
	t.updater.restartStatistics(priorWeight)
	t.order.reset(t.schedule.IsWarmedUp())
	clear(t.previousMixing.Data)
	clear(t.detector.mean.Data)
	t.needsRestart, t.isChangeUnconfirmed = false, false
	return true
}

// recoverFromDivergence schedules a restart from currentWeights, or from the identity if such a restart has just failed.
func (t *InstantaneousTracker) recoverFromDivergence() {
	if t.needsRestart || t.schedule.Age == 0 {
		setIdentity(t.currentWeights)
	}
	t.status.RecoveryCount++
	t.resetStatistics(false)
}

// normalizeWeights scales each source to unit power and recomputes the mixing matrix. It returns false if t.w is singular or not finite.
func (t *InstantaneousTracker) normalizeWeights() bool {
	mulTransposed(t.scratch, t.w, t.longTermCovariance)
	for i := range t.w.Rows {
		factor := 1 / math.Sqrt(floats.Dot(t.scratch.Row(i), t.w.Row(i)))
		floats.Scale(factor, t.w.Row(i))
		t.updater.rescaleRow(i, factor)
	}
	return t.invertTransposed(t.a, t.w)
}
