package bss

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/bss/bss/internal/job/mix"
)

// DemoScene is one mixture of [Demo], with its separation and scores.
type DemoScene struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// Mixture and Truth are the paths of files, and Output is that of the directory of sources.
	Mixture string `json:"mixture"`
	Truth   string `json:"truth"`
	Output  string `json:"output"`

	Result *Result `json:"result"`
	// Before scores the mixture's own channels as estimates, and After the sources.
	Before []SourceScore `json:"before"`
	After  []SourceScore `json:"after"`
}

// Demo mixes the built-in recordings with a matrix, in a simulated room and as a podcast,
// then separates and scores each mixture. All the files are written to directory. o.Seed also changes
// the mixing.
func Demo(ctx context.Context, directory string, o FileOptions) ([]*DemoScene, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	scenes, err := mix.BuildScenes(ctx, o.Seed)
	if err == nil {
		err = mix.WriteScenes(ctx, directory, scenes, o.Force)
	}
	var results []*DemoScene
	for i := 0; i < len(scenes) && err == nil; i++ {
		mixture, truth := scenes[i].FileNames()
		s := &DemoScene{
			Name: scenes[i].Name, Description: scenes[i].Description,
			Mixture: filepath.Join(directory, mixture), Truth: filepath.Join(directory, truth), Output: filepath.Join(directory, scenes[i].Name),
		}
		results, err = append(results, s), s.separateAndScore(ctx, scenes[i].GroundTruth.Info().Names(), o)
	}
	if err != nil {
		return nil, err
	}
	return results, nil
}

// separateAndScore separates the scene, and scores its sources under the given names.
func (s *DemoScene) separateAndScore(ctx context.Context, names []string, o FileOptions) (err error) {
	if s.Result, err = SeparateFiles(ctx, []string{s.Mixture}, s.Output, o); err != nil {
		return err
	}
	before, beforeErr := ScoreFiles(ctx, []string{s.Truth}, []string{s.Mixture}, ScoreOptions{})
	after, afterErr := ScoreFiles(ctx, []string{s.Truth}, []string{s.Output}, ScoreOptions{})
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		return err
	}
	s.Before, s.After = before.Sources, after.Sources
	for i, name := range names {
		s.Before[i].ReferenceName, s.After[i].ReferenceName = name, name
	}
	return nil
}
