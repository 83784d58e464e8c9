package bss_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/jobtest"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/option"
	"github.com/bss/bss/room"
	"github.com/bss/bss/series"
	"github.com/bss/bss/whiten"
)

func TestEveryOptionsTypeIsValidated(t *testing.T) {
	for name, options := range map[string]interface{ Validate() error }{
		"pca":         bss.Options{PCA: "nonsense"},
		"memory":      bss.Options{Mixing: bss.Room, Memory: -5},
		"algorithm":   bss.Options{Algorithm: nlpca.Newton, Online: true},
		"format":      bss.FileOptions{Format: "doc"},
		"rate":        bss.CleanOptions{Read: audio.Options{Rate: -1}},
		"refine":      bss.StreamOptions{Options: bss.Options{Refine: true}},
		"jobs":        bss.BatchOptions{Jobs: -1},
		"trials":      bss.CompareOptions{Trials: -1},
		"rule":        bss.PCAOptions{Options: lmser.Options{Rule: "nonsense"}},
		"condition":   bss.MixOptions{Condition: 0.5},
		"orientation": bss.ScoreOptions{Read: audio.Options{Orientation: "up"}},
		"frame":       room.Settings{Frame: 100},
		"dimensions":  whiten.Settings{Dimensions: -1},
		"gamma":       nlpca.LearnerOptions{Gamma: 2},
	} {
		if optionError, ok := errors.AsType[*option.Error](options.Validate()); !ok || !optionError.Invalid || optionError.Name != name || strings.Contains(optionError.Error(), "--") {
			t.Errorf("%s: got %#v", name, optionError)
		}
	}
}

func TestFitRejectsUnusableInputAndCancelledContext(t *testing.T) {
	mixture := jobtest.MixFamilies(t, "laplace uniform", 2, 1000)
	for expected, r := range map[string]series.Reader{
		"only one channel":      series.Select(mixture, []int{0}),
		"dual mono":             series.Select(mixture, []int{0, 0}),
		"no signal":             series.Signal{Block: series.NewBlock(2, 1000)},
		"no samples":            series.Signal{},
		"only 3 usable samples": series.Section(mixture, 0, 3),
	} {
		if _, _, err := bss.Fit(t.Context(), r, bss.Options{}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := bss.Fit(ctx, mixture, bss.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled fit gave %v", err)
	}
}
