package biosignal

import (
	"context"
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

// TrainingSet is a bounded subset of a recording, filtered by [Recording.HighPass] and decimated to a few hundred Hz.
// It excludes the segments that are marked bad or have movement artifacts.
type TrainingSet struct {
	series.Signal
	Rejected []preprocess.Span // in sample indices of the recording
	// RejectedFraction is the fraction of the examined windows that were rejected.
	RejectedFraction float64
	NoisyChannels    []int // indices of the channels that RejectNoisyChannels zeroed

	windows subsample.Blocks // of the recording
}

// windowsPerChunk is the number of windows in one contiguous chunk.
const windowsPerChunk = 40

// BuildTrainingSet reads evenly spaced chunks of the filtered recording, and rejects their bad windows.
func (rec *Recording) BuildTrainingSet(ctx context.Context) (*TrainingSet, error) {
	const targetRateHz, windowSeconds = 200, 0.5
	const minSamplesPerChannel = 100 // a short recording is decimated less
	const maxSampleCount, maxValueCount = 1 << 18, 6 << 20
	info := rec.Info()
	s := &TrainingSet{}
	s.windows.Decimation = max(1, min(int(info.Rate/targetRateHz), info.Frames/(minSamplesPerChannel*len(info.Channels))))
	s.Rate, s.Channels = info.Rate/float64(s.windows.Decimation), rec.HighPass(rec).Info().Channels
	s.windows.Length = max(1, min(int(windowSeconds*s.Rate), info.Frames/s.windows.Decimation))
	availableWindows := info.Frames / s.windows.SourceLength()
	windowCount := min(availableWindows, max(windowsPerChunk, min(maxSampleCount, maxValueCount/len(info.Channels))/s.windows.Length/windowsPerChunk*windowsPerChunk))
	chunks := subsample.Blocks{} // in units of windows
	if windowCount < availableWindows {
		chunks = subsample.NewSpanningBlocks(windowCount/windowsPerChunk, windowsPerChunk, availableWindows)
	}
	for k := range windowCount {
		s.windows.Starts = append(s.windows.Starts, chunks.SourceIndex(k)*s.windows.SourceLength())
	}
	if err := s.readWindows(ctx, rec.HighPass(rec)); err != nil {
		return nil, err
	}
	s.maskBadData(rec.preprocessed)
	causes := make([]preprocess.Cause, windowCount)
	for k, start := range s.windows.Starts {
		if slices.ContainsFunc(info.Bad, func(bad series.Span) bool { return bad.From < start+s.windows.SourceLength() && bad.To > start }) {
			causes[k] = preprocess.MarkedBad
		}
	}
	s.markMovement(causes)
	if s.rejectWindows(causes); s.Cols == 0 {
		return nil, errors.New("the whole recording is marked as bad, so the training set is empty")
	}
	return s, nil
}

// readWindows fills the windows from r, decimating by the mean of each s.windows.Decimation samples.
func (s *TrainingSet) readWindows(ctx context.Context, r series.Reader) error {
	s.Block = series.NewBlock(len(r.Info().Channels), s.windows.SampleCount())
	return parallel.ForChunks(ctx, len(s.windows.Starts), windowsPerChunk, func(_, from, to int) error {
		x, boxcar := series.NewBlock(s.Rows, s.windows.SourceLength()), fir.NewMovingAverage(0, s.windows.Decimation-1)
		for k := from; k < to; k++ {
			if err := r.ReadAt(x, s.windows.Starts[k]); err != nil {
				return err
			}
			boxcar.Apply(x, x)
			kernel.Decimate(s.Slice(k*s.windows.Length, (k+1)*s.windows.Length), x, s.windows.Decimation)
		}
		return nil
	})
}

// maskBadData zeroes the bad channels, and sets clipped or digitally silent samples to NaN, since filtering would hide them.
func (s *TrainingSet) maskBadData(preprocessed *preprocess.TrainingSet) {
	for c := range preprocessed.BadChannels {
		clear(s.Row(c))
	}
	findColumn := func(index int) int {
		return sort.Search(s.Cols, func(col int) bool { return s.RecordingIndex(col)+s.windows.Decimation > index })
	}
	for _, span := range preprocessed.BadSegments {
		if span.Cause == preprocess.Clipped || span.Cause == preprocess.Silence {
			missing := s.Slice(findColumn(span.From), findColumn(span.To+s.windows.Decimation-1))
			for _, c := range preprocessed.Channels {
				kernel.Affine(missing.Row(c), missing.Row(c), 1, float32(math.NaN()))
			}
		}
	}
}

// markMovement sets the cause of each window in which most principal components far exceed their median power,
// and of the adjacent windows. A blink has as much power, but has rank one.
func (s *TrainingSet) markMovement(causes []preprocess.Cause) {
	const outlierPowerRatio, minEigenvalueRatio = 6, 1e-5 // relative to a component's median power; to the mean eigenvalue
	const maxMovementHz = 10
	if s.Cols == 0 {
		return
	}
	x := s.Clone()
	kernel.ZeroOutOfRange(x, math.MaxFloat32)
	covariance, smoother := mat.NewDense(x.Rows, x.Rows, nil), fir.NewMovingAverage(0, int(s.Rate/maxMovementHz/2))
	smoother.Apply(x, x) // the low-pass keeps jaw EMG from being detected as movement
	for c := range x.Rows {
		low, high, _ := kernel.MinMaxSum(x.Row(c))
		kernel.Scale(kernel.RowView(x, c), 1/max(high-low, 1e-30))
	}
	for k := range causes {
		kernel.AddGram(dense.View(covariance), x.Slice(k*s.windows.Length, (k+1)*s.windows.Length))
	}
	kernel.MirrorLower(dense.View(covariance))
	eigenvalues, eigenvectors, err := dense.Eigen(covariance)
	rank := slices.IndexFunc(append(eigenvalues, 0), func(v float64) bool { return !(v > minEigenvalueRatio*stat.Mean(eigenvalues, nil)) })
	if err != nil || rank < 3 { // movement cannot then be distinguished from low-rank artifacts
		return
	}
	weights, powers := dense.ToFloat32(eigenvectors).SliceRows(0, rank), series.NewBlock(rank, len(causes))
	components := series.NewBlock(rank, s.windows.Length)
	for k := range causes {
		kernel.MatMul(components, weights, x.Slice(k*s.windows.Length, (k+1)*s.windows.Length))
		for i := range rank {
			powers.Row(i)[k] = float32(kernel.Energy(components.Row(i)))
		}
	}
	outlierCounts := make([]int, len(causes))
	for i := range rank {
		medianPower := kernel.ApproxQuantile(powers.Row(i), 0.5)
		for k, power := range powers.Row(i) {
			if power > outlierPowerRatio*medianPower {
				outlierCounts[k]++
			}
		}
	}
	for k := range causes {
		if causes[k] == "" && 2*slices.Max(outlierCounts[max(0, k-1):min(k+2, len(outlierCounts))]) > rank {
			causes[k] = preprocess.Movement
		}
	}
}

// rejectWindows removes the windows that have a cause, and records them in s.Rejected.
func (s *TrainingSet) rejectWindows(causes []preprocess.Cause) {
	keptCount := 0
	for k, cause := range causes {
		start, last := s.windows.Starts[k], len(s.Rejected)-1
		switch {
		case cause == "":
			s.Slice(keptCount*s.windows.Length, (keptCount+1)*s.windows.Length).Copy(s.Slice(k*s.windows.Length, s.Cols))
			s.windows.Starts[keptCount] = start
			keptCount++
		case last >= 0 && s.Rejected[last].Cause == cause && s.Rejected[last].To == start:
			s.Rejected[last].To += s.windows.SourceLength()
		default:
			s.Rejected = append(s.Rejected, preprocess.Span{Cause: cause, Channel: -1, From: start, To: start + s.windows.SourceLength()})
		}
	}
	s.Block, s.windows.Starts, s.RejectedFraction = s.Slice(0, keptCount*s.windows.Length), s.windows.Starts[:keptCount], 1-float64(keptCount)/float64(max(1, len(causes)))
}

// RecordingIndex converts a sample index of the training set to one of the recording.
func (s *TrainingSet) RecordingIndex(index int) int { return s.windows.SourceIndex(index) }

// WindowLength returns the number of training samples in a window.
func (s *TrainingSet) WindowLength() int { return s.windows.Length }

// ExtractFrom returns the same windows of r, which has the recording's time axis. Missing samples become zeros.
func (s *TrainingSet) ExtractFrom(ctx context.Context, r series.Reader) (series.Block, error) {
	clone := *s
	err := clone.readWindows(ctx, r)
	kernel.ZeroOutOfRange(clone.Block, math.MaxFloat32)
	return clone.Block, err
}
