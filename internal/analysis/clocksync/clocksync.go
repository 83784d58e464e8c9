// Package clocksync aligns recordings from separate recorders on one timeline. From the audio
// that they share, it estimates each recorder's start offset, its clock drift (sample rate offset),
// and where it dropped or repeated samples.
//
// Each speaker has a different time difference of arrival between the microphones, so the offset is
// known only to within the acoustic delay between them. But a stationary speaker has a constant
// reverberation pattern in the cross-correlation. Only the clocks can shift that pattern as a whole:
// drift does so linearly, and a drop in one step.
//
// The first recording is the reference. Times and delays are in seconds unless stated otherwise.
package clocksync

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/bss/bss/series"
)

// maxAcousticDelaySeconds is the longest delay that is attributed to the distance
// between microphones: about ten metres.
const maxAcousticDelaySeconds = 0.03

// Correction maps a recording to the timeline, which is that of the reference
// recording with its drops repaired.
type Correction struct {
	// Offset is how long after the reference this recorder started, in seconds.
	Offset float64
	// Drift is how much faster its clock ran, in parts per million.
	Drift float64
	// Drops are sorted by position.
	Drops []Drop
	// From and To bound the samples [From, To) of the timeline that the recording covers.
	From, To int
	// Mismatches are the intervals in which the audio contradicts this correction, although the recordings share audio.
	Mismatches []Span
}

// Span is an interval of the timeline, in seconds.
type Span struct{ From, To float64 }

// IsNeeded reports whether the correction shifts, resamples or repairs the recording.
func (c Correction) IsNeeded() bool { return c.Offset != 0 || c.Drift != 0 || len(c.Drops) > 0 }

// clockModel returns the map from the timeline to the repaired recording, in samples.
func (c Correction) clockModel(sampleRate float64) clockModel {
	return newClockModel(c.Offset*sampleRate, 0, c.Drift*1e-6)
}

// Align stacks the channels of one or more readers on one timeline, and returns the correction of each.
// They must have the same sample rate. A reader needs no correction if it is synchronous with the
// first, shares no signal with it that one timeline fits, or if the two are not both audio. The timeline is that of [Stack].
func Align(ctx context.Context, readers []series.Reader) (series.Reader, []Correction, error) {
	corrections, reference := make([]Correction, len(readers)), readers[0].Info()
	var verified []Span // where another recorder has shown that the reference has no further drop
	for i := 1; i < len(readers); i++ {
		other := readers[i].Info()
		if reference.Rate != other.Rate && reference.Rate > 0 && other.Rate > 0 {
			return nil, nil, fmt.Errorf("the files have different sample rates: %g Hz and %g Hz", reference.Rate, other.Rate)
		}
		if !reference.Audio || !other.Audio || !(min(reference.Rate, other.Rate) > 0) {
			continue
		}
		result, err := newRecordingPair(repairDrops(readers[0], corrections[0].Drops), readers[i]).estimateCorrection(ctx, verified)
		if err != nil {
			return nil, nil, err
		}
		for _, d := range slices.Backward(result.referenceDrops) {
			shiftAfterDrop(d, corrections[1:i], verified)
			corrections[0].Drops = insertDrop(corrections[0].Drops, d, reference.Rate)
		}
		corrections[i], verified = result.Correction, append(verified, result.inlierSpan)
	}
	return Stack(readers, corrections), corrections, nil
}

// Stack applies each correction to its reader, stacks the channels, and sets From and To of the corrections.
// The timeline starts with the first reader, and lasts until the last one ends.
func Stack(readers []series.Reader, corrections []Correction) series.Reader {
	sampleCount, aligned := 0, make([]series.Reader, len(readers))
	for i, r := range readers {
		c := &corrections[i]
		c.From, c.To = c.clockModel(r.Info().Rate).findCoverage(repairedLength(r.Info().Frames, c.Drops))
		sampleCount = max(sampleCount, c.To)
	}
	for i, r := range readers {
		aligned[i] = corrections[i].Apply(r, sampleCount)
	}
	return series.Stack(aligned...)
}

// shiftAfterDrop shifts the offsets and spans that follow a newly found drop of the reference.
func shiftAfterDrop(d Drop, corrections []Correction, verified []Span) {
	shiftSpans := func(spans []Span) {
		for i, s := range spans {
			if s.From > d.Time {
				spans[i] = Span{s.From + d.Length, s.To + d.Length}
			}
		}
	}
	for i := range corrections {
		if corrections[i].Offset > d.Time {
			corrections[i].Offset += d.Length
		}
		shiftSpans(corrections[i].Mismatches)
	}
	shiftSpans(verified)
}

// clockModel is a linear map from time in the reference to time in the other recording, in seconds or in samples.
type clockModel struct {
	delay float64 // at time zero
	drift float64 // as a fraction
}

func (m clockModel) apply(time float64) float64 { return time + m.delay + m.drift*time }

// invert is the inverse of apply.
func (m clockModel) invert(position float64) float64 { return (position - m.delay) / (1 + m.drift) }

// newClockModel returns the model with the given drift that maps time to position.
func newClockModel(time, position, drift float64) clockModel {
	return clockModel{position - time - drift*time, drift}
}

// findCoverage returns the samples [from, to) of the timeline that a recording of sampleCount samples covers.
func (m clockModel) findCoverage(sampleCount int) (from, to int) {
	from = max(int(math.Ceil(m.invert(0)-integerTolerance)), 0)
	return from, max(int(math.Floor(m.invert(float64(sampleCount-1))+integerTolerance))+1, from)
}
