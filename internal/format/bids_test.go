package format_test

import (
	"testing"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/series"
)

const recordingPrefix = "sub-1/ses-a/eeg/sub-1_ses-a_task-x_"

// makeDataset returns a BIDS dataset with one recording of 1 s. tables alternates paths and contents.
func makeDataset(t testing.TB, tables ...string) Files {
	s := GenerateNoise(1, 4, 200, 1)
	s.Channels = []series.Channel{{Name: "A"}, {Name: "B"}, {Name: "C"}, {Name: "D"}}
	recording, _ := WriteToBytes(t, s, audio.WriteOptions{Format: audio.EDF})
	files := Files{recordingPrefix + "eeg.edf": recording}
	for i := 0; i < len(tables); i += 2 {
		files[tables[i]] = []byte(tables[i+1])
	}
	return files
}

func listKinds(f *audio.File) (labels []string) {
	for _, c := range f.Info().Channels {
		labels = append(labels, c.Name+":"+string(c.Kind))
	}
	return labels
}

func TestChannelsTableSetsKindsAndBadChannels(t *testing.T) {
	for _, table := range []string{
		"name\ttype\tstatus\nA\tEEG\tgood\nB\tVEOG\tn/a\nC\tEEG\tbad\nD\tMISC\tgood\n",
		"\ufeffStatus\tName\ttype\r\n\r\nBAD \tc\teeg\r\n\tD\tRESP\r\n\t\"B\"\tEOG\r\ngood\tA\tEEG\textra",
		"name\ttype\tstatus\rEEG D\tGYRO\rEEG C\tEEG\tbad\rEEG B\tEOG\rEEG A\tEEG\r",
	} {
		files := makeDataset(t, recordingPrefix+"channels.tsv", table)
		f := files.MustOpen(t, recordingPrefix+"eeg.edf", audio.Options{})
		AssertPrintsAs(t, listKinds(f), "[A:eeg B:eog]")
		AssertContains(t, f.Notes, "excluded (marked bad): C")
		AssertContains(t, f.Warnings, "")
		AssertPrintsAs(t, listKinds(files.MustOpen(t, recordingPrefix+"eeg.edf", audio.Options{Include: []string{"C"}})), "[C:eeg]")
	}
	AssertContains(t, makeDataset(t, recordingPrefix+"channels.tsv", "name\nA\nB\n").MustOpen(t, recordingPrefix+"eeg.edf", audio.Options{}).Warnings, "does not list C, D")
	makeDataset(t, recordingPrefix+"channels.tsv", "name,type\nA,EEG\n").AssertOpenFails(t, recordingPrefix+"eeg.edf", `channels.tsv: its tab-separated header has no column "name"`)
	makeDataset(t, recordingPrefix+"channels.tsv", "name\tstatus\nA\tnoisy\n").AssertOpenFails(t, recordingPrefix+"eeg.edf", `the status of A is "noisy"`)
}

func TestChannelsTableIsMatchedByPositionOnlyInFileOrder(t *testing.T) {
	open := func(table string) *audio.File {
		return makeDataset(t, recordingPrefix+"channels.tsv", "name\tstatus\n"+table).MustOpen(t, recordingPrefix+"eeg.edf", audio.Options{})
	}
	renamed := open("A\nE2\nE3\tbad\nE4\n")
	AssertPrintsAs(t, renamed.Info().Names(), "[A B D]")
	AssertContains(t, renamed.Warnings, "matched by position")
	reordered := open("B\nA\nE3\tbad\nE4\n")
	AssertPrintsAs(t, reordered.Info().Names(), "[A B C D]")
	AssertContains(t, reordered.Warnings, "does not list C, D")
}

func TestChannelsTableMatchesDecomposedAccents(t *testing.T) {
	files := makeDataset(t, recordingPrefix+"channels.tsv", "name\tstatus\nB\nLe\u0301\tbad\nA\n")
	delete(files, recordingPrefix+"eeg.edf")
	files[recordingPrefix+"eeg.csv"] = []byte("A,B,L\u00e9\n1,2,3\n3,1,2\n")
	AssertPrintsAs(t, files.MustOpen(t, recordingPrefix+"eeg.csv", audio.Options{}).Info().Names(), "[A B]")
}

func TestEventsTableColumnsMayBeWrittenAsWords(t *testing.T) {
	files := makeDataset(t, recordingPrefix+"events.tsv", "Onset\tDuration\tTrial Type\n0.1\t0.2\tBAD_muscle\n")
	AssertPrintsAs(t, files.MustOpen(t, recordingPrefix+"eeg.edf", audio.Options{}).Info().Bad, "[{20 60}]")
}

func TestEventsTableSurvivesStrayQuotesAndDecimalCommas(t *testing.T) {
	for _, rows := range []string{
		"0\t0\tword\t\"hello\n0.1\t0.2\tBAD_move\n0.5\t0\tword\tbye\"\n",
		"0\t0\tword\t\"a\tb\"\n0,1\t0,2\t\"BAD_move\"\t\"so\" she said\n",
	} {
		files := makeDataset(t, recordingPrefix+"events.tsv", "onset\tduration\ttrial_type\tword\n"+rows)
		AssertPrintsAs(t, files.MustOpen(t, recordingPrefix+"eeg.edf", audio.Options{}).Info().Bad, "[{20 60}]")
	}
	makeDataset(t, recordingPrefix+"events.tsv", "onset\tduration\ttrial_type\n0\t2 s\tBAD\n").AssertOpenFails(t, recordingPrefix+"eeg.edf", `the duration of "BAD" is "2 s"`)
}

func TestNearestApplicableSidecarIsUsed(t *testing.T) {
	makeBadChannelTable := func(name string) string { return "name\tstatus\n" + name + "\tbad\n" }
	tables := []string{"sub-1/ses-a/eeg/sub-1_ses-a_task-y_channels.tsv", makeBadChannelTable("D"), "task-x_channels.tsv", makeBadChannelTable("A")}
	AssertPrintsAs(t, makeDataset(t, tables...).MustOpen(t, recordingPrefix+"eeg.edf", audio.Options{}).Info().Names(), "[B C D]")
	tables = append(tables, "sub-1/sub-1_channels.tsv", makeBadChannelTable("B"))
	AssertPrintsAs(t, makeDataset(t, tables...).MustOpen(t, recordingPrefix+"eeg.edf", audio.Options{}).Info().Names(), "[A C D]")
}

const eventsTable = "onset\tduration\ttrial_type\n0.1\t0.2\tBAD_move\nn/a\tn/a\tgo\n0.5\t0.1\tgo\n0.9\t7\tbad\n"

func TestEventsTableMarksBadSegments(t *testing.T) {
	AssertPrintsAs(t, makeDataset(t, recordingPrefix+"events.tsv", eventsTable).MustOpen(t, recordingPrefix+"eeg.edf", audio.Options{}).Info().Bad, "[{20 60} {180 200}]")
}

func FuzzSidecars(f *testing.F) {
	f.Add("name\ttype\tstatus\nA\tEEG\tbad\n", eventsTable)
	f.Fuzz(func(t *testing.T, channels, events string) {
		file, err := makeDataset(t, recordingPrefix+"channels.tsv", channels, recordingPrefix+"events.tsv", events).Open(t, recordingPrefix+"eeg.edf", audio.Options{})
		if err != nil {
			return
		}
		previousEnd := -1
		for _, span := range file.Info().Bad {
			if span.From <= previousEnd || span.To <= span.From || span.To > 200 {
				t.Fatalf("the bad segments %v are unsorted, overlapping or out of range", file.Info().Bad)
			}
			previousEnd = span.To
		}
	})
}
