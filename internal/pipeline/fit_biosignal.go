package pipeline

import (
	"context"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/internal/eeg/biosignal"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// prepareBiosignal analyzes r, whose training set is given, and draws its high-passed training set. It returns
// nil unless r looks like a biosignal recording, or isAssumed to be one.
func prepareBiosignal(ctx context.Context, r series.Reader, set *preprocess.TrainingSet, isAssumed bool) (*artifact.Decomposition, error) {
	recording, err := biosignal.Detect(ctx, r, set, isAssumed)
	if err != nil || recording == nil {
		return nil, err
	}
	highPassed, err := recording.BuildTrainingSet(ctx)
	if err != nil {
		return nil, err
	}
	return &artifact.Decomposition{Recording: recording, TrainingSet: highPassed, Unfiltered: true}, nil
}

// NeedsBiosignalFit reports whether the references show that r is EEG, although its
// channel names do not, by blinks that line noise would hide from an unfiltered fit.
func NeedsBiosignalFit(ctx context.Context, r, references series.Reader) (bool, error) {
	if references == nil || biosignal.ValidateInfo(r.Info()) != nil || biosignal.IsEEGOrMEG(r.Info().Channels) {
		return false, nil
	}
	set, err := preprocess.BuildTrainingSet(ctx, r, preprocess.Options{})
	if err != nil {
		return false, err
	}
	components, err := prepareBiosignal(ctx, r, set, true)
	if err != nil {
		return false, err
	}
	return components.HasMaskedBlinks(ctx, references)
}

// labelComponents classifies the independent components that matrix gives.
func labelComponents(ctx context.Context, components *artifact.Decomposition, matrix *instantaneous.Matrix) error {
	components.Unmixing, components.Patterns, components.Means = matrix.Unmixing, matrix.Patterns, matrix.Mean
	return components.Classify(ctx)
}

func (s *selection) fitHighPassedMatrix(ctx context.Context) (*Candidate, error) {
	fit, err := s.components.Fit(ctx, s.components.TrainingSet, s.trainingSet, s.Method, s.Origin)
	if err != nil {
		return nil, err
	}
	s.components.Unfiltered = false
	c := s.newMatrixCandidate(fit)
	c.OutputNotes = []string{biosignal.FitNote}
	return c, nil
}

// SavedMatrix is a stored matrix that is to be applied to another recording.
type SavedMatrix struct {
	*instantaneous.Matrix
	ChannelNames []string
	InputIndices []int // of each of its channels in the recording; -1 if the recording lacks it
}

// AdaptMatrix returns a result whose separator is the saved matrix for the channels of r, in their order. Up to a
// quarter of its channels may be missing, flat or noisy in r; the sources are then estimated from the others.
// The result has only a Separator, Notes and any Components.
func AdaptMatrix(ctx context.Context, r series.Reader, saved SavedMatrix, assumeBiosignal bool) (*Result, error) {
	set, err := preprocess.BuildTrainingSet(ctx, r, preprocess.Options{})
	if err != nil {
		return nil, err
	}
	components, err := prepareBiosignal(ctx, r, set, assumeBiosignal)
	if err != nil {
		return nil, err
	}
	if set.X = (series.Block{}); components != nil {
		components.Unfiltered = false
		components.RejectNoisyChannels(components.TrainingSet)
	}
	matrix, missing, err := saved.restrictTo(set)
	if err != nil {
		return nil, err
	}
	result := &Result{Candidate: &Candidate{Separator: matrix}, Components: components}
	if len(missing) > 0 {
		text.Appendf(&result.Notes, "there is no usable signal in %s, so the model's sources were recovered from the other channels", text.FormatList(missing))
	}
	if components != nil {
		err = labelComponents(ctx, components, matrix)
	}
	return result, err
}

// restrictTo returns the matrix for the usable channels of set, and the names of its own channels that are missing there.
func (saved SavedMatrix) restrictTo(set *preprocess.TrainingSet) (_ *instantaneous.Matrix, missing []string, err error) {
	sourceCount, n := saved.SourceCount(), len(set.Info.Channels)
	m := &instantaneous.Matrix{Mean: make([]float64, n), Unmixing: mat.NewDense(sourceCount, n, nil), Patterns: mat.NewDense(sourceCount, n, nil)}
	for c, index := range saved.InputIndices {
		if _, isBad := set.BadChannels[index]; index >= 0 && !isBad {
			m.Mean[index] = saved.Mean[c]
			m.Unmixing.SetCol(index, mat.Col(nil, c, saved.Unmixing))
			m.Patterns.SetCol(index, mat.Col(nil, c, saved.Patterns))
		} else if saved.UsesChannel(c) {
			missing = append(missing, saved.ChannelNames[c])
		}
	}
	switch maxMissingCount := (len(saved.InputIndices) + 2) / 4; {
	case len(missing) > maxMissingCount:
		err = fmt.Errorf("the model needs %s, which the input lacks or has no signal in; it has %s", text.FormatList(missing), text.FormatList(set.Info.Names()))
	case len(missing) > 0:
		m.Unmixing, err = instantaneous.ComputeUnmixing(m.Patterns)
	}
	return m, missing, err
}
