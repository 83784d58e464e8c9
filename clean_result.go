package bss

import (
	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/internal/job/clean"
	"github.com/bss/bss/internal/mirror"
)

// Label is the class of an independent component of a biosignal recording (EEG, MEG, ECG or EMG).
type Label string

// The labels.
const (
	Brain      Label = "brain"
	Eyes       Label = "eyes" // blinks and eye movements
	Heart      Label = "heart"
	Muscle     Label = "muscle"
	Mains      Label = "mains"   // line noise
	OneChannel Label = "channel" // an artifact of one electrode
	Other      Label = "other"   // it fits no class, and is kept
	// Artifacts, in a [Removal], means the five classes of artifact, except Heart in ECG and Muscle in EMG.
	Artifacts Label = "artifacts"
)

// The verdicts on cleaning a biosignal recording.
const (
	WasClean   Verdict = "clean"   // nothing had to be removed
	WasCleaned Verdict = "cleaned" // artifacts were removed, and little of them remains
	Noisy      Verdict = "noisy"   // much artifact remains, or much of the signal was removed
)

// Cleaned describes what [Clean] or [CleanFile] did.
type Cleaned struct {
	Removed []int `json:"removed"` // numbered from 1
	// Matches has each source that correlates with a reference channel, or else the closest.
	Matches []Match `json:"matches,omitempty"`
	// Verdict and Reasons are those of the cleaning, for a biosignal recording. Otherwise they are
	// those of the separation, and empty if none was fitted.
	Verdict Verdict  `json:"verdict,omitempty"`
	Reasons []string `json:"reasons,omitempty"`
	// Artifacts and Labels, which has an entry for each source, are only for biosignal recordings.
	Artifacts  *ArtifactSummary `json:"artifacts,omitempty"`
	Labels     []Labelled       `json:"labels,omitempty"`
	Notes      []string         `json:"notes,omitempty"`
	Warnings   []string         `json:"warnings,omitempty"`
	Separation *Result          `json:"separation,omitempty"`
	Report     string           `json:"report,omitempty"` // the path of the page
}

// Match is the correlation of a source with a reference channel.
type Match struct {
	Channel     string  `json:"channel"`
	Source      int     `json:"source"` // numbered from 1
	Correlation float64 `json:"correlation"`
	Follows     bool    `json:"follows"` // the correlation is above the threshold
}

// Labelled is the classification of one component.
type Labelled struct {
	Kind     Label  `json:"label"`
	Evidence string `json:"evidence"` // the features that decided it, in words
	// Confidence is a score from 0 to 1: the margin by which the weakest criterion of Kind is met, where 0.5 is none.
	Confidence float64 `json:"confidence"`
}

// ArtifactSummary is the variance budget of a cleaning. Variance is that of the channels that
// may change, above 1 Hz and outside the bad segments.
type ArtifactSummary struct {
	// Found has an entry for each class of artifact that was detected or removed.
	Found []Finding `json:"found"`
	// RemovedVariance is the fraction that was removed. Line noise counts only if it was removed.
	RemovedVariance float64 `json:"removed_variance"`
	// LeftVariance is the fraction of the output's variance in high-amplitude transients, or in labeled artifacts if that is more.
	LeftVariance float64 `json:"left_variance"`
	// BadTime is the fraction of the time that is marked bad or has movement, which cleaning does not repair.
	BadTime float64 `json:"bad_time"`
	// NoisyChannels hold mostly uncorrelated noise. They were excluded from the fit, and are unchanged.
	NoisyChannels []string `json:"noisy_channels,omitempty"`
	// BadChannels are flat, noisy, drifting or uncorrelated in the input. They include NoisyChannels.
	BadChannels []BadChannel `json:"bad_channels"`
	// BandLoss is nil unless the recording is EEG or MEG.
	BandLoss *BandLosses `json:"band_loss,omitempty"`

	// These are the verdict on the cleaning alone, its reasons, and its warnings.
	Verdict           Verdict  `json:"-"`
	Reasons, Warnings []string `json:"-"`
}

// BadChannel is a channel that does not record what its neighbors do.
type BadChannel struct {
	Name  string `json:"name"`
	Cause string `json:"cause"` // flat, noisy, drifting or uncorrelated
}

// BandLosses has the loss in each EEG band. A band above the Nyquist frequency is nil.
type BandLosses struct {
	Delta *BandLoss `json:"delta,omitempty"`
	Theta *BandLoss `json:"theta,omitempty"`
	Alpha *BandLoss `json:"alpha,omitempty"`
	Beta  *BandLoss `json:"beta,omitempty"`
	Gamma *BandLoss `json:"gamma,omitempty"`
}

// BandLoss is the fraction of the power in a band that cleaning removed, excluding line noise.
type BandLoss struct {
	LowHz        float64 `json:"low_hz"`
	HighHz       float64 `json:"high_hz"`
	Overall      float64 `json:"overall"` // negative if the power rose
	Worst        float64 `json:"worst"`   // in WorstChannel
	WorstChannel string  `json:"worst_channel,omitempty"`
}

// Finding describes one class of artifact in a recording.
type Finding struct {
	Kind    Label     `json:"kind"`
	Sources []int     `json:"sources,omitempty"` // numbered from 1
	Hertz   []float64 `json:"hertz,omitempty"`   // the frequencies of line noise
	// Removed and Left are fractions of the recording's variance, which includes line noise only for that class.
	// Left is that of the components that were kept.
	Removed float64 `json:"removed_variance"`
	Left    float64 `json:"left_variance"`
}

// setRemoval copies the outcome of planning. components is nil unless the input is a biosignal recording.
func (c *Cleaned) setRemoval(removal clean.Removal, components *artifact.Decomposition) {
	c.Removed, c.Matches = removal.SourceNumbers, mirror.Convert[[]Match](removal.Matches)
	c.Warnings = append(c.Warnings, removal.Warnings...)
	if components != nil {
		c.Artifacts, c.Labels = mirror.Convert[*ArtifactSummary](&removal.Cleaning.Summary), mirror.Convert[[]Labelled](components.Labels)
	}
	if removal.UsesCleaningStatus {
		c.Verdict, c.Reasons = c.Artifacts.Verdict, c.Artifacts.Reasons
	}
}
