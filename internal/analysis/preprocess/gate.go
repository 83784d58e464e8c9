package preprocess

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// The power ratios are relative to a channel's running mean power.
const (
	silencePowerRatio = 3e-4 // below this in all channels, no source is active
	flatPowerRatio    = 1e-6 // this far below the channel of max relative power, a channel is flat
	clickPowerRatio   = 30
	maxClickHops      = 3 // high power that lasts longer is signal

	minFlatSeconds   = 0.5 // a shorter dropout only skips hops
	averagingSeconds = 10  // time constant of the running mean and power
	// silenceDecaySeconds is the time constant with which the running power decays during silence.
	silenceDecaySeconds = 60

	// MaxMagnitude is the magnitude from which a sample counts as missing. It leaves headroom for the gain of an adaptive filter.
	MaxMagnitude = 1e24
)

// Gate rejects the hops that would bias online adaptation: silence, clicks and dropouts.
// It also tracks each channel's running mean and power, and detects flat channels.
type Gate struct {
	Mean, Power  []float64
	Flat         []bool
	AcceptedHops int

	hopSeconds           float64
	hopMean, hopVariance []float64 // of the latest hop
	flatSeconds          []float64 // how long each channel has been flat
	highPowerHops        int       // consecutive hops above clickPowerRatio
	isSilent             bool      // the latest hop was constant
}

// Event is a Gate's classification of a hop.
type Event int

// Only an Accept hop may be used for adaptation.
const (
	Skip            Event = iota
	Accept                // the hop is centred and finite, with zeros in flat channels
	ChannelLost           // a channel has just been marked flat
	ChannelRestored       // a flat channel has signal again
)

// NewGate returns a Gate for hops of hopSeconds each.
func NewGate(channelCount int, hopSeconds float64) *Gate {
	zeros := func() []float64 { return make([]float64, channelCount) }
	return &Gate{Mean: zeros(), Power: zeros(), Flat: make([]bool, channelCount), hopSeconds: hopSeconds, hopMean: zeros(), hopVariance: zeros(), flatSeconds: zeros()}
}

// Center sets dst to src minus the running means. Missing samples become zeros, and sustained
// digital silence stays zero.
func (g *Gate) Center(dst, src series.Block) {
	for i, mean := range g.Mean {
		kernel.Affine(dst.Row(i), src.Row(i), 1, float32(-mean))
	}
	kernel.ZeroOutOfRange(dst, MaxMagnitude)
	for t := 0; g.isSilent && t < src.Cols; t++ {
		allZero := true
		for i := range src.Rows {
			allZero = allZero && src.Row(i)[t] == 0
		}
		if allZero {
			clearSample(dst, t)
		}
	}
}

// ProcessHop classifies the hop raw, [channels x samples]. If it returns Accept, x holds the samples to adapt on.
func (g *Gate) ProcessHop(x, raw series.Block) Event {
	if event := g.classifyHop(raw); event != Accept {
		return event
	}
	g.AcceptedHops++
	smoothing := max(1/float64(g.AcceptedHops), min(g.hopSeconds/averagingSeconds, 0.01))
	for i, isFlat := range g.Flat {
		g.Mean[i] += smoothing * (g.hopMean[i] - g.Mean[i])
		if !isFlat {
			g.Power[i] += smoothing * (g.hopVariance[i] - g.Power[i])
		}
	}
	g.Center(x, raw)
	for i, isFlat := range g.Flat {
		if isFlat {
			clear(x.Row(i))
			continue
		}
		// A sample that is missing in one channel no longer fits the mixing model, so zero it in all.
		for t, allValid := 0, kernel.IsBounded(raw.Row(i), MaxMagnitude); !allValid && t < raw.Cols; t++ {
			if isInvalid(raw.Row(i)[t]) {
				clearSample(x, t)
			}
		}
	}
	return Accept
}

func (g *Gate) classifyHop(raw series.Block) Event {
	maxRelativePower := 0.0
	for i := range g.hopVariance {
		g.hopMean[i], g.hopVariance[i] = computeMoments(raw.Row(i), g.Mean[i])
		if !g.Flat[i] || g.hopVariance[i] > silencePowerRatio*g.Power[i] {
			maxRelativePower = max(maxRelativePower, g.relativePower(i))
		}
	}
	g.isSilent = maxRelativePower == 0
	if maxRelativePower <= clickPowerRatio {
		g.highPowerHops = 0
	} else if g.highPowerHops++; g.highPowerHops <= maxClickHops {
		return Skip
	}
	if maxRelativePower < silencePowerRatio {
		for i := 0; i < len(g.Power) && !g.isSilent; i++ {
			g.Power[i] *= math.Exp(-g.hopSeconds / silenceDecaySeconds)
		}
		return Skip
	}
	return g.updateChannelStates(min(maxRelativePower, 1))
}

// relativePower returns a channel's power in the latest hop, divided by its running power.
func (g *Gate) relativePower(channel int) float64 {
	if g.Power[channel] == 0 && g.hopVariance[channel] > 0 {
		return 1
	}
	return g.hopVariance[channel] / (g.Power[channel] + math.SmallestNonzeroFloat64)
}

func (g *Gate) updateChannelStates(maxRelativePower float64) Event {
	event := Accept
	for i, isFlat := range g.Flat {
		switch power := g.relativePower(i); {
		case isFlat && power > silencePowerRatio:
			g.Flat[i], g.flatSeconds[i], event = false, 0, ChannelRestored
		case isFlat:
		case power <= flatPowerRatio*maxRelativePower:
			g.flatSeconds[i] += g.hopSeconds
			if g.flatSeconds[i] >= minFlatSeconds {
				g.Flat[i], event = true, ChannelLost
			} else if event == Accept {
				event = Skip
			}
		case g.flatSeconds[i] > 0: // the dropout ended within this hop
			g.flatSeconds[i] = 0
			if event == Accept {
				event = Skip
			}
		}
	}
	return event
}

// SubstituteNoisePower returns the power of the noise that replaces a flat channel, which
// keeps covariances invertible and the channel out of the other outputs.
func (g *Gate) SubstituteNoisePower(channel int) float64 {
	if g.Power[channel] > 0 {
		return g.Power[channel]
	}
	return slices.Max(g.Power)
}

// computeMoments returns the mean and variance of the valid samples of x, or defaultMean
// and 0 if there are none.
func computeMoments(x []float32, defaultMean float64) (mean, variance float64) {
	var n, sum, squares, origin float64
	for _, v := range x {
		if isInvalid(v) {
			continue
		}
		if n == 0 {
			origin = float64(v) // makes the variance of a constant exactly zero
		}
		d := float64(v) - origin
		n, sum, squares = n+1, sum+d, squares+d*d
	}
	if n == 0 {
		return defaultMean, 0
	}
	return origin + sum/n, squares/n - sum*sum/(n*n)
}

func isInvalid(v float32) bool { return !(v > -MaxMagnitude && v < MaxMagnitude) }

func clearSample(x series.Block, t int) {
	for i := range x.Rows {
		x.Row(i)[t] = 0
	}
}
