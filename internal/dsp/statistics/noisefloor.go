package statistics

import "github.com/bss/bss/internal/linalg/kernel"

// A NoiseFloorLevel is the quantile of a short-time level, over time, that estimates the noise floor.
//
// Sources only add power, so the lowest levels are those of the noise alone. The minimum itself
// would follow a single dropout or fluctuation. A low quantile is robust to these, and is valid if
// the sources are inactive for at least that fraction of the time.
type NoiseFloorLevel float64

const (
	// AudioLevel is the default for audio, and for the activity threshold of any other signal.
	// Even continuous speech is inactive for this fraction of the time in each frequency band.
	AudioLevel NoiseFloorLevel = 0.05
	// ConversationLevel is for diarization and bleed removal, which subtract the floor from the power of
	// overlapping speakers. Higher levels distort the target more, and make the speaker count less robust.
	ConversationLevel NoiseFloorLevel = 0.03
	// NoiseCovarianceLevel selects the time-frequency neighbourhoods from which a noise covariance is
	// estimated, where all sources must be inactive simultaneously. At AudioLevel, source power in
	// that covariance costs a noiseless mixture of two recordings about 1 dB of SIR.
	NoiseCovarianceLevel NoiseFloorLevel = 0.02
	// BiosignalLevel is for a frequency band of an EEG, ECG or EMG component. The floor is the
	// ongoing activity that artifact removal must preserve, and artifacts occupy a minority of the time.
	BiosignalLevel NoiseFloorLevel = 0.3
)

// EstimateNoiseFloor returns the noise floor of short-time powers, in linear time and with a relative
// error below 10%. It ignores zeros, which are digital silence, and returns 0 if no power is positive.
func EstimateNoiseFloor(powers []float32, level NoiseFloorLevel) float32 {
	return kernel.ApproxQuantile(powers, float64(level))
}

// NoiseFloor is [EstimateNoiseFloor] for sorted levels. It is exact, and it counts zeros.
func (s Sorted[T]) NoiseFloor(level NoiseFloorLevel) T { return s.Quantile(float64(level)) }
