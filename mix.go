package bss

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/mix"
)

// MixOptions adjust [MixFiles]. The zero value mixes with a random square matrix.
type MixOptions struct {
	// Matrix is the mixing matrix, [channels x sources].
	Matrix *mat.Dense
	// MatrixFile, if set, names a text file that holds the Matrix.
	MatrixFile string
	// Responses, in place of a matrix, names a file of room impulse responses for each source,
	// with a channel for each microphone.
	Responses []string
	// Channels and Condition are the row count and the condition number of the random matrix.
	// The defaults are a channel for each source, and 5.
	Channels  int
	Condition float64
	// Noise, if set, is the level of added white noise, in dB relative to the mixture.
	Noise *float64
	Seed  uint64 // of the matrix and the noise

	Read     audio.Options // applies to the sources
	Encoding audio.Encoding
	Force    bool // replace an existing output
	// Progress, if set, receives the completed fraction of a stage. Calls may be concurrent.
	Progress func(stage string, done float64)
}

// Validate reports options that are out of range, or that contradict each other.
func (o MixOptions) Validate() error { return mix.Options(o).Validate() }

// Mixture describes what [MixFiles] wrote.
type Mixture struct {
	Sources []string `json:"sources"`
	// Matrix maps the sources to the channels as written, so it includes Gain. It is nil for convolutive mixing.
	Matrix [][]float64 `json:"matrix"`
	// Gain is less than 1 if the level was lowered to prevent clipping.
	Gain     float64  `json:"gain"`
	Channels int      `json:"channels"`
	Frames   int      `json:"frames"`
	Notes    []string `json:"notes,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// MixFiles writes a known mixture to path, in the format of its extension. Every channel
// of the given files, or directories of files, is a source. The mixture is as long as the longest.
func MixFiles(ctx context.Context, sources []string, path string, o MixOptions) (*Mixture, error) {
	mixture, err := mix.WriteMixture(ctx, sources, path, mix.Options(o))
	return (*Mixture)(mixture), err
}
