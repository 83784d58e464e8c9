// Package online implements adaptive (online) separation of time-varying mixtures, both instantaneous and convolutive.
//
// Each sample is unmixed as it arrives, with weights estimated from earlier
// samples. The weights are updated once per hop.
package online

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/series"
)

// Tracker separates a stream. It is not safe for concurrent use.
type Tracker interface {
	// Process separates src into dst, which has the same shape and may be src itself.
	Process(dst, src series.Block)
	// Latency returns the constant delay of the output relative to the input, in samples.
	Latency() int
	Status() Status
}

// Settings configures a tracker.
type Settings struct {
	Channels            int
	SampleRate          float64 // Hz
	TimeConstantSeconds float64 // of the exponential forgetting

	// Rule, if not nil, selects a per-sample learning rule for instantaneous mixing, applied after adaptive whitening.
	// Otherwise the tracker uses iterative projection.
	Rule *nlpca.Settings
	// Unmixing, if not nil, is an accurate initial model of instantaneous mixing, together with Patterns and Mean.
	Unmixing, Patterns *mat.Dense
	Mean               []float64

	// Filters, if not nil, is an accurate initial model of convolutive mixing.
	Filters *auxiva.Model
	// Linear disables the Wiener post-filter of the convolutive tracker.
	Linear bool
}

// Status is a snapshot of a tracker's state.
type Status struct {
	WarmedUp       bool    // the initial adaptation is over; [QualityEstimate] tells whether it succeeded
	TrainedSeconds float64 // duration of the signal admitted for training
	MaxCorrelation float64 // largest recent correlation between two outputs
	ChangeCount    int     // changes of the mixing that were too abrupt to track
	RecoveryCount  int     // restarts after divergence
	FlatChannels   []int   // indices of the channels that currently carry no signal
	SampleCount    int64   // samples processed; set only by [Synchronized]
}

// DefaultTimeConstant returns the default forgetting time constant, in seconds.
func DefaultTimeConstant(isConvolutive bool, channelCount int, sampleRate float64) float64 {
	const instantaneousSeconds, convolutiveSeconds, minSamplesPerChannel = 2, 5, 1000
	if isConvolutive {
		return convolutiveSeconds
	}
	return max(instantaneousSeconds, minSamplesPerChannel*float64(channelCount)/sampleRate)
}

// checkpointer is the interface through which a supervisor controls a tracker's weights.
type checkpointer interface {
	saveCheckpoint()
	restoreCheckpoint()
	// resetStatistics discards all state except the weights. If isAccurate is true, the warm-up is skipped.
	resetStatistics(isAccurate bool)
}

// supervisor rejects hops that are unsuitable for training. It checkpoints the tracker's weights when
// a channel goes flat, and restores them when the channel recovers.
type supervisor struct {
	*preprocess.Gate
	hopSeconds    float64
	hasCheckpoint bool
}

func newSupervisor(channelCount int, hopSeconds float64) supervisor {
	return supervisor{Gate: preprocess.NewGate(channelCount, hopSeconds), hopSeconds: hopSeconds}
}

// completeStatus returns status with the gate's fields filled in.
func (s *supervisor) completeStatus(status Status) Status {
	status.TrainedSeconds = float64(s.AcceptedHops) * s.hopSeconds
	for c, isFlat := range s.Flat {
		if isFlat {
			status.FlatChannels = append(status.FlatChannels, c)
		}
	}
	return status
}

// admitHop preprocesses the hop raw into x, and reports whether x is suitable for training.
func (s *supervisor) admitHop(x, raw series.Block, tracker checkpointer, isWarmedUp bool) bool {
	switch event := s.ProcessHop(x, raw); {
	case event == preprocess.Accept:
		return true
	case event == preprocess.Skip:
	case event == preprocess.ChannelRestored && s.hasCheckpoint:
		s.hasCheckpoint = slices.Contains(s.Flat, true)
		tracker.restoreCheckpoint()
		tracker.resetStatistics(true)
	case event == preprocess.ChannelLost && isWarmedUp && !s.hasCheckpoint:
		s.hasCheckpoint = true
		tracker.saveCheckpoint()
		fallthrough
	default:
		tracker.resetStatistics(false)
	}
	return false
}

// MaxChannels is the maximum channel count of a tracker.
const MaxChannels = 64
