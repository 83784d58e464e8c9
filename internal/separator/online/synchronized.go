package online

import (
	"slices"
	"sync"

	"github.com/bss/bss/series"
)

// Synchronized wraps a tracker with a mutex, so that one goroutine can call Process while others read its status and estimate its quality.
type Synchronized struct {
	mu          sync.Mutex
	tracker     Tracker
	sampleCount int64
	buffer      signalBuffer

	qualityMu          sync.Mutex // guards the fields below; Process never locks it
	quality            QualityEstimate
	evaluatedAtSeconds float64 // Status.TrainedSeconds at the last evaluation
}

// NewSynchronized takes ownership of t, which must have been created with settings.
func NewSynchronized(t Tracker, settings Settings) *Synchronized {
	return &Synchronized{tracker: t, buffer: newSignalBuffer(settings, t.Latency())}
}

// Process implements [Tracker].
func (s *Synchronized) Process(dst, src series.Block) {
	const chunkSize = 4096 // samples; the mutex is released between chunks
	for from := 0; from < src.Cols; from += chunkSize {
		to := min(from+chunkSize, src.Cols)
		x, y := src.Slice(from, to), dst.Slice(from, to)
		s.mu.Lock()
		s.buffer.writeRing(s.buffer.input, x, s.sampleCount)
		s.tracker.Process(y, x)
		s.buffer.writeRing(s.buffer.output, y, s.sampleCount-int64(s.Latency()))
		s.sampleCount += int64(x.Cols)
		s.mu.Unlock()
	}
}

// Latency implements [Tracker].
func (s *Synchronized) Latency() int { return s.tracker.Latency() }

// Status implements [Tracker].
func (s *Synchronized) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.tracker.Status()
	status.SampleCount = s.sampleCount
	return status
}

// Inspect calls f with the tracker locked.
func (s *Synchronized) Inspect(f func(Tracker)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(s.tracker)
}

// EstimateQuality returns the quality of the recent outputs. It re-evaluates them only after another second of
// training signal, so silence does not change the estimate.
func (s *Synchronized) EstimateQuality() QualityEstimate {
	const intervalSeconds = 1
	s.qualityMu.Lock()
	defer s.qualityMu.Unlock()
	if status := s.Status(); status.TrainedSeconds >= s.evaluatedAtSeconds+intervalSeconds {
		s.mu.Lock()
		outputSampleCount := s.sampleCount - int64(s.Latency())
		x, y := s.buffer.readRing(s.buffer.input, outputSampleCount), s.buffer.readRing(s.buffer.output, outputSampleCount)
		s.mu.Unlock()
		s.quality.update(x, y, status.FlatChannels, s.Latency() > 0)
		s.evaluatedAtSeconds = status.TrainedSeconds
	}
	return QualityEstimate{slices.Clone(s.quality.SIR), slices.Clone(s.quality.SIRImprovement), s.quality.IsSeparated}
}
