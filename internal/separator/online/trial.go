package online

import (
	"cmp"
	"context"
	"errors"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/series"
)

// DefaultSampleRate, in Hz, replaces an unknown sample rate. Only the default time constant depends on it.
const DefaultSampleRate = 1000

// SelectTrialInterval returns the samples [from, to) on which to test whether tracking removes a transient
// crosstalk interval: several time constants on either side of its centre.
func SelectTrialInterval(crosstalkFrom, crosstalkTo int, isConvolutive bool, info series.Info) (from, to int) {
	const timeConstantCount = 6 // on either side
	sampleRate := cmp.Or(info.Rate, DefaultSampleRate)
	centre, radius := (crosstalkFrom+crosstalkTo)/2, int(min(timeConstantCount*DefaultTimeConstant(isConvolutive, len(info.Channels), sampleRate)*sampleRate, float64(info.Frames)))
	return max(centre-radius, 0), min(centre+radius, info.Frames)
}

// Outperforms reports whether the pass's outputs have a clearly higher predicted SIR than fixed, the outputs of a
// time-invariant separation. selectInterval extracts the interval to compare from each.
func (p Pass) Outperforms(ctx context.Context, fixed series.Reader, selectInterval func(series.Reader) series.Reader, isConvolutive bool) (bool, error) {
	tracked, _, err := p.Separate(ctx, fixed.Info().Channels)
	if err != nil {
		return false, err
	}
	trackedReport, trackedErr := quality.Case{Outputs: selectInterval(tracked), Filtered: isConvolutive}.Evaluate(ctx)
	fixedReport, fixedErr := quality.Case{Outputs: selectInterval(fixed), Filtered: isConvolutive}.Evaluate(ctx)
	err = errors.Join(trackedErr, fixedErr, tracked.Close())
	return err == nil && trackedReport.ExceedsByMargin(fixedReport, quality.MinSeparatedSIR), err
}
