package bss

import (
	"cmp"
	"context"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/inapplicable"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/separator/online"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// trackInput separates the input with a [Stream]. The model is the estimate at the end of the input.
func (j *fileJob) trackInput(ctx context.Context) (fitOutcome, error) {
	stream, run, result, err := j.startTracking(ctx, j.in)
	if err != nil {
		return fitOutcome{}, j.in.WrapError(err)
	}
	var status online.Status
	if j.trackedSources, status, err = run.Separate(ctx, output.NewNumberedChannels(output.SourceStem, result.Channels)); err != nil {
		return fitOutcome{}, err
	}
	if status.ChangeCount > 0 {
		text.Appendf(&result.Notes, "sudden changes of the mixing: %d; briefly after each, the sources are mixed and their order may change", status.ChangeCount)
	}
	report, err := quality.Case{Outputs: j.trackedSources, Microphones: j.in, Filtered: result.Mixing == Room}.Evaluate(ctx)
	if err != nil {
		return fitOutcome{}, err
	}
	if result.Converged = status.RecoveryCount == 0; !result.Converged {
		report.AddDiagnostic(quality.Diagnostic{Cause: quality.Unconverged, Reason: "adaptation diverged and was restarted"})
	}
	result.setQuality(report)
	result.addInputMetadata(j.in)
	for c, name := range j.in.Info().Names() {
		result.Sources[c].Channel = name
	}
	model, err := stream.Model()
	return fitOutcome{sources: j.trackedSources, model: model, result: result}, err
}

// adviseTracking tracks the samples around any transient crosstalk of a time-invariant separation, and
// recommends tracking if its predicted SIR is clearly higher there.
func (j *fileJob) adviseTracking(ctx context.Context, f fitOutcome) error {
	k := slices.IndexFunc(f.result.Doubts, func(d Doubt) bool { return d.Cause == Cause(quality.TransientCrosstalk) })
	tracking, info := j.FileOptions, j.in.Info()
	tracking.Track = true
	if k < 0 || tracking.Validate() != nil || f.model.Sources() != len(info.Channels) {
		return nil
	}
	transient, isConvolutive := &f.result.Doubts[k], f.result.Mixing == Room
	from, to := online.SelectTrialInterval(transient.From, transient.To, isConvolutive, info)
	_, run, result, err := tracking.startTracking(ctx, series.Section(j.in, from, to))
	if err != nil {
		return inapplicable.Ignore(err)
	}
	cutTransient := func(r series.Reader) series.Reader {
		return series.Section(r, max(transient.From-from, 0), min(transient.To, to)-from)
	}
	isBetter, err := run.Outperforms(ctx, series.Section(f.sources, from, to), cutTransient, isConvolutive || result.Mixing == Room)
	if isBetter {
		transient.Try = option.Setting{Name: "track"}
	}
	return err
}

// startTracking returns a stream for r, its pass over r, and a result that describes r.
func (o Options) startTracking(ctx context.Context, r series.Reader) (*Stream, online.Pass, *Result, error) {
	info, run := r.Info(), online.Pass{Signal: r, Progress: o.Progress}
	channelCount, sampleRate := len(info.Channels), cmp.Or(info.Rate, online.DefaultSampleRate)
	if info.Rate == 0 && o.Memory != 0 {
		return nil, run, nil, option.Needed("rate", "a memory in seconds needs the sampling rate")
	}
	if err := checkStreamShape(channelCount, sampleRate); err != nil {
		return nil, run, nil, inapplicable.Mark(err)
	}
	settings := o.pipelineSettings()
	set, err := instantaneous.Prepare(ctx, r, settings.Method, preprocess.Blocks)
	if err != nil {
		return nil, run, nil, err
	}
	isConvolutive, err := settings.NeedsConvolutiveTracker(ctx, set)
	if err != nil {
		return nil, run, nil, err
	}
	if o.Mixing = Instant; isConvolutive {
		o.Mixing = Room
	}
	stream, err := NewStream(channelCount, sampleRate, StreamOptions{Options: o})
	if err != nil {
		return nil, run, nil, inapplicable.Mark(err)
	}
	result := newResult(set, 0)
	result.Mixing, result.Method = o.Mixing, stream.methodName
	stream.info = info
	run.Tracker, run.ActiveChannels, run.TimeConstantSamples = stream.tracker, set.Channels, int(min(stream.memorySeconds*sampleRate+1, float64(info.Frames)))
	return stream, run, result, nil
}
