package bss

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/separator/online"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/option"
	"github.com/bss/bss/room"
	"github.com/bss/bss/series"
)

// MaxStreamChannels is the maximum channel count of a [Stream]. For convolutive mixing it is 8.
const MaxStreamChannels = 64

// StreamOptions say how to separate a stream. The zero value is the default tracker
// of instantaneous mixing.
type StreamOptions struct {
	// Options may choose Room mixing, or a per-sample rule by its Algorithm, nonlinearity
	// and form. A stream cannot refine, or find fewer sources than it has channels.
	Options
	// Start, if set, is the model to initialize from. It decides the mixing model.
	Start *Model
}

// Stream separates a signal online, and follows time-varying mixing. Output i
// is the source that dominates channel i, at the level it has there.
//
// Process is for one goroutine at a time. The other methods may be called from any.
type Stream struct {
	info          series.Info
	methodName    string
	memorySeconds float64
	tracker       *online.Synchronized
}

// Health is the convergence state and quality estimate of a [Stream].
type Health struct {
	Frames int64 `json:"frames"` // the number of samples processed
	// Settled is whether the stream has converged: each output has a high SIR, or a large SIR improvement
	// over its channel. It is false for the first seconds of activity, after an abrupt
	// change or a recovery, and for as long as there is no improvement.
	Settled bool `json:"settled"`
	// PredictedSIR and OthersFell are as in [Source], for each output. They are measured on its
	// last seconds: twice the Memory, and at least eight. They are nil in the first second of activity.
	PredictedSIR []float64 `json:"predicted_sir_db,omitempty"`
	OthersFell   []float64 `json:"others_fell_db,omitempty"`
	// Correlation is the largest recent one between two outputs. It stays near 0 while
	// instantaneous mixing is being tracked. It is not measured for convolutive mixing.
	Correlation float64 `json:"correlation"`
	// Changes counts abrupt changes of instantaneous mixing, after which adaptation restarted.
	Changes int `json:"changes"`
	// Recoveries counts the times that adaptation diverged and restarted.
	Recoveries int `json:"recoveries"`
	// Dead lists the channels, from 0, that are flat or missing while others are not.
	Dead []int `json:"dead_channels,omitempty"`
}

// Validate reports options that are unknown, or that a stream cannot use.
func (o StreamOptions) Validate() error {
	if o.Start != nil {
		if _, err := o.Start.buildSeparator(); err != nil {
			return err
		}
		if o.Start.Unmixing == nil && (o.Start.Room == nil || o.Start.Delays != nil) {
			return option.Needed("model", "a stream can start only from a matrix or from filters, and this model has masks or delays")
		}
		if cmp.Or(o.Mixing, AutoMixing) != AutoMixing && o.Mixing != o.Start.Mixing {
			return option.Needed("mixing", "the model is for %s mixing, not %s", o.Start.Mixing, o.Mixing)
		}
		o.Mixing = o.Start.Mixing
	}
	switch m, _ := o.resolveMethod(); {
	case o.Options.Validate() != nil:
		return o.Options.Validate()
	case o.Refine || m.Refinement != "":
		return option.Invalid("refine", "tracking cannot refine, or estimate the nonlinearity of a rule; the default tracker needs neither")
	case o.Sources != 0 || m.PCA != lmser.Eig:
		return option.Invalid("sources", "tracking has no PCA stage: it gives one source for each channel")
	case o.LearningRate != 0 || o.BatchSize != 0 || o.MaxPasses != 0 || o.Tolerance != 0:
		return option.Invalid("memory", "tracking has no learning rate, batch size, pass limit or tolerance: the memory sets its step size")
	case o.Algorithm == nlpca.Newton:
		return option.Invalid("algorithm", "%s is a batch algorithm, and cannot track", nlpca.Newton)
	case o.Hierarchic && !m.IsExplicit:
		return option.Invalid("algorithm", "the hierarchic form needs a chosen algorithm when tracking")
	}
	return nil
}

func checkStreamShape(channels int, rate float64) error {
	switch {
	case channels < 2 || channels > MaxStreamChannels:
		return fmt.Errorf("tracking takes 2 to %d channels, one for each source, not %d", MaxStreamChannels, channels)
	case !(rate > 0 && rate <= math.MaxFloat32):
		return fmt.Errorf("a stream cannot have a rate of %g Hz", rate)
	}
	return nil
}

// NewStream returns a stream for the given channel count and sample rate in Hz.
func NewStream(channels int, rate float64, o StreamOptions) (*Stream, error) {
	if err := cmp.Or(o.Validate(), checkStreamShape(channels, rate)); err != nil {
		return nil, err
	}
	start := cmp.Or(o.Start, &Model{Mixing: o.Mixing})
	if o.Start != nil && len(start.Channels) != channels {
		return nil, fmt.Errorf("the model has %d channels and the stream %d", len(start.Channels), channels)
	}
	s := &Stream{info: series.Info{Channels: series.Numbered("ch", channels), Rate: rate, Audio: true}, methodName: "tracked"}
	s.memorySeconds = cmp.Or(o.Memory, online.DefaultTimeConstant(start.Mixing == Room, channels, rate))
	settings := online.Settings{
		Channels: channels, SampleRate: rate, TimeConstantSeconds: s.memorySeconds, Linear: o.Linear,
		Unmixing: start.Unmixing, Patterns: start.Patterns, Mean: start.Mean, Filters: start.parameters().Filters,
	}
	o.Online = true
	if m, _ := o.resolveMethod(); m.IsExplicit {
		settings.Rule, s.methodName = &m.Rule, "tracked by "+m.String()
	}
	var tracker online.Tracker
	var err error
	if start.Mixing == Room {
		tracker, err = online.NewConvolutiveTracker(settings)
	} else {
		tracker, err = online.NewInstantaneousTracker(settings)
	}
	if err != nil {
		return nil, err
	}
	s.tracker = online.NewSynchronized(tracker, settings)
	return s, nil
}

// Process separates the next samples, src, into dst. The two have a row for each channel
// and any equal number of columns, and may be the same block. The output does not
// depend on how the input is cut into blocks, and is always finite: missing samples
// count as silence. Process allocates nothing.
func (s *Stream) Process(dst, src series.Block) error {
	if n := len(s.info.Channels); src.Rows != n || dst.Rows != n || dst.Cols != src.Cols {
		return fmt.Errorf("a stream of %d channels cannot turn %d x %d samples into %d x %d", n, src.Rows, src.Cols, dst.Rows, dst.Cols)
	}
	s.tracker.Process(dst, src)
	return nil
}

// Latency is the delay of the output in samples: zero for instantaneous mixing, and
// about a quarter of a second for convolutive mixing.
func (s *Stream) Latency() int { return s.tracker.Latency() }

// Health returns the state of the stream. After each second of activity it evaluates the outputs again, which
// takes some milliseconds but does not block Process on another goroutine.
func (s *Stream) Health() Health {
	status, gain := s.tracker.Status(), s.tracker.EstimateQuality()
	return Health{
		Frames: status.SampleCount, Settled: status.WarmedUp && gain.IsSeparated, PredictedSIR: gain.SIR, OthersFell: gain.SIRImprovement,
		Correlation: status.MaxCorrelation, Changes: status.ChangeCount, Recoveries: status.RecoveryCount, Dead: status.FlatChannels,
	}
}

// Model returns the current estimate, to apply or to initialize from. While a
// channel is flat, it returns the last estimate before that.
func (s *Stream) Model() (m *Model, err error) {
	m = newModel(s.info)
	s.tracker.Inspect(func(t online.Tracker) {
		switch t := t.(type) {
		case *online.ConvolutiveTracker:
			m.Mixing, m.Mean = Room, slices.Clone(t.Mean)
			var filters *auxiva.Model
			filters, err = t.Model()
			m.Room = (*room.Model)(filters)
		case *online.InstantaneousTracker:
			m.Unmixing, m.Mean = t.Snapshot()
			m.Patterns, err = instantaneous.ComputePatterns(m.Unmixing)
		}
	})
	for c, channel := range s.info.Channels {
		m.Mean[c] += channel.Offset
	}
	return m, err
}
