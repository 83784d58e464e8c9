package clean_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/eeg/eegtest"
	"github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/internal/job/jobtest"
	"github.com/bss/bss/series"
)

func TestMarkBadWritesSegmentsOrSaysWhyNot(t *testing.T) {
	eeg := eegtest.Simulate(eegtest.TenTwenty, 128, 30, 1)
	movement := series.Span{From: 10 * 128, To: 12 * 128}
	for c := range eeg.Rows {
		for i := movement.From; i < movement.To; i++ {
			eeg.Row(c)[i] += float32(60 * eeg.Rand.NormFloat64())
		}
	}
	for extension, expected := range map[string][]series.Span{".edf": {movement}, ".bdf": {movement}, ".csv": nil} {
		path, outputPath := jobtest.WriteTempSignal(t, "in"+extension, eeg), filepath.Join(t.TempDir(), "out"+extension)
		read := audio.Options{Rate: 128}
		result, err := bss.CleanFile(t.Context(), path, outputPath, bss.CleanOptions{Read: read, Remove: bss.Removal{Kinds: []bss.Label{bss.Mains}, MarkBad: true}})
		formattest.Must(t, err)
		marked := formattest.MustOpen(t, formattest.ReadFile(t, outputPath), read).Info().Bad
		if hasNote := strings.Contains(strings.Join(result.Notes, ""), "cannot hold annotations"); !slices.Equal(marked, expected) || hasNote != (expected == nil) {
			t.Errorf("%s: got the bad segments %v, expected %v; notes %q", extension, marked, expected, result.Notes)
		}
	}
}

func TestMarkBadSurvivesReadingAgain(t *testing.T) {
	dir := t.TempDir()
	jobtest.WriteBrainVision(t, filepath.Join(dir, "in"), 1)
	header := string(formattest.ReadFile(t, filepath.Join(dir, "in.vhdr")))
	jobtest.WriteFile(t, filepath.Join(dir, "in.vhdr"), strings.Replace(header, "DataFile=", "MarkerFile=in.vmrk\nDataFile=", 1))
	jobtest.WriteFile(t, filepath.Join(dir, "in.vmrk"), "[Marker Infos]\nMk1=Stimulus,S 1,2,1,0\n")
	for path, holdsChannels := range map[string]bool{
		"../../format/fif/testdata/short_raw.fif": true, "../../format/fif/testdata/split_raw.fif": true,
		"../../format/eeglab/testdata/flat.set": true, "../../format/eeglab/testdata/epochs.set": true, filepath.Join(dir, "in.vhdr"): false,
	} {
		file, err := audio.Open(t.Context(), path, audio.Options{})
		formattest.Must(t, err)
		info := file.Info()
		segment := series.Span{From: info.Frames - 3, To: info.Frames - 1}
		notes, err := file.MarkBad([]int{0}, []series.Span{segment})
		formattest.Must(t, err)
		name := "out" + filepath.Ext(path)
		files, _ := formattest.SubtractToFiles(t, file, name, series.Signal{Block: series.NewBlock(len(info.Channels), info.Frames)})
		formattest.Must(t, file.Close())
		marked := files.MustOpen(t, name, audio.Options{}).Info()
		if slices.Contains(marked.Names(), info.Channels[0].Name) == holdsChannels || !slices.ContainsFunc(marked.Bad, func(s series.Span) bool { return s.From <= segment.From && s.To >= segment.To }) {
			t.Errorf("%s: got the channels %v and the bad segments %v; notes %q", path, marked.Names(), marked.Bad, notes)
		}
	}
}

func TestFailedReportLeavesPreviousOutput(t *testing.T) {
	path, outputPath := jobtest.WriteTempSignal(t, "in.edf", eegtest.Simulate("Fp1 Fp2 O1 O2", 128, 20, 1)), filepath.Join(t.TempDir(), "out.edf")
	jobtest.WriteFile(t, outputPath, "previous")
	o := bss.CleanOptions{Force: true, Report: true, Remove: bss.Removal{Sources: []int{1}}}
	o.Progress = func(stage string, _ float64) {
		if stage == "drawing" {
			_ = os.Mkdir(strings.TrimSuffix(outputPath, ".edf")+".html", 0o777) // it exists after the first call
		}
	}
	if _, err := bss.CleanFile(t.Context(), path, outputPath, o); err == nil || string(formattest.ReadFile(t, outputPath)) != "previous" {
		t.Errorf("the output was replaced, with the error %v", err)
	}
}
