package bss

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/bss/bss/internal/analysis/activity"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/progress"
	"github.com/bss/bss/series"
)

// writeActivity writes who speaks when, if that is requested.
func (j *fileJob) writeActivity(ctx context.Context, sources series.Reader, referenceNames []string) error {
	if !j.Activity {
		return nil
	}
	segments, err := activity.Detect(ctx, progress.Func(j.Progress).WrapReader("finding who speaks when", sources))
	if err != nil {
		return err
	}
	name := filepath.Base(j.in.Files[0].Path)
	return cmp.Or(
		j.out.Write(output.RTTMFile, activity.FormatRTTM(segments, strings.TrimSuffix(name, filepath.Ext(name)), sources.Info().Names())),
		j.out.Write(output.LabelsFile, activity.FormatLabels(segments, output.AddChannelTitles(sources, referenceNames).Info().Names())))
}
