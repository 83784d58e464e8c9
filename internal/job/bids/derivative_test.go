package bids_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/internal/job/jobtest"
)

func TestDerivativeMirrorsSourceDataset(t *testing.T) {
	t.Chdir(t.TempDir())
	const out, a, b = "study/derivatives/bss", "sub-1_task-a_", "sub-1_task-b_"
	for _, stem := range []string{"sub-1/eeg/" + a, "sub-1/eeg/" + b, "sourcedata/" + a} {
		jobtest.WriteBrainVision(t, "study/"+stem+"eeg", 1)
	}
	for name, content := range map[string]string{
		"dataset_description.json": `{"Name": "S", "DatasetDOI": "doi:1", "License": "CC0", "BIDSVersion": "1.11.1"}`, "CITATION.cff": "x", "stimuli/a.txt": "a", "participants.tsv": "participant_id\nsub-1\n", "task-a_eeg.json": "{}",
		"sub-1/sub-1_scans.tsv":           "filename\tacq_time\nanat/sub-1_T1w.nii\t1\neeg/" + a + "eeg.vhdr\t2\n",
		"sub-1/eeg/" + a + "channels.tsv": "name\nA\nB\nC\n", "sub-1/eeg/sub-1_electrodes.tsv": "name\n", "sub-1/anat/sub-1_T1w.json": "{}",
	} {
		jobtest.WriteFile(t, "study/"+name, content)
	}
	for shard := range 2 {
		jobtest.RunCleaningBatch(t, out, bss.BatchOptions{BIDS: true, Shard: shard + 1, Shards: 2})
	}
	formattest.AssertPrintsAs(t, jobtest.RunCleaningBatch(t, out, bss.BatchOptions{BIDS: true}), "["+a+"eeg.vhdr= "+b+"eeg.vhdr=]")
	abbreviator := strings.NewReplacer("sub-1/eeg/"+a+"desc-clean_", "a:", "sub-1/eeg/"+b+"desc-clean_", "b:")
	formattest.AssertPrintsAs(t, abbreviator.Replace(strings.Join(jobtest.ListFiles(t, out), " ")), ".bidsignore CITATION.cff dataset_description.json participants.tsv stimuli/a.txt sub-1/eeg/sub-1_electrodes.tsv "+
		"a:channels.tsv a:eeg.eeg a:eeg.vhdr a:eeg.vmrk a:result.json b:eeg.eeg b:eeg.vhdr b:eeg.vmrk b:result.json sub-1/sub-1_scans.tsv summary.csv task-a_eeg.json")
	formattest.AssertPrintsAs(t, string(formattest.ReadFile(t, out+"/sub-1/sub-1_scans.tsv")), "filename\tacq_time\neeg/"+a+"desc-clean_eeg.vhdr\t2\n")
	for _, expected := range []string{`"DatasetType": "derivative"`, `"License": "CC0"`, `"DOI": "doi:1"`, `"BIDSVersion": "1.11.1"`, `"source": "../.."`, `"Name": "bss"`} {
		formattest.AssertContains(t, []string{string(formattest.ReadFile(t, out+"/dataset_description.json"))}, expected)
	}
	if got := fmt.Sprint(jobtest.RunCleaningBatch(t, "plain", bss.BatchOptions{})); strings.Contains(got, "desc-clean") {
		t.Errorf("a later batch read the derivative as input: %s", got)
	}

	// Files that the batch did not write, or that were edited since, are not overwritten.
	jobtest.WriteFile(t, out+"/participants.tsv", "edited")
	jobtest.WriteFile(t, out+"/sub-1/eeg/"+b+"desc-clean_model.json", "user data")
	formattest.AssertPrintsAs(t, jobtest.RunCleaningBatch(t, out, bss.BatchOptions{BIDS: true}), "[participants.tsv! "+a+"eeg.vhdr= "+b+"eeg.vhdr!]")
	formattest.AssertPrintsAs(t, string(formattest.ReadFile(t, out+"/participants.tsv")), "edited")
}
