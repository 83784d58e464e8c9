package bids

import (
	"reflect"
	"testing"
)

func TestDeriveLinksPointsToFilesThatExist(t *testing.T) {
	for link, expected := range map[string]string{
		"sub-emptyroom/meg/sub-emptyroom_task-noise_meg.fif":       "sub-emptyroom/meg/sub-emptyroom_task-noise_desc-clean_meg.fif",
		"bids::sub-emptyroom/meg/sub-emptyroom_task-noise_meg.fif": "bids::sub-emptyroom/meg/sub-emptyroom_task-noise_desc-clean_meg.fif",
		"anat/sub-1_T1w.nii":             "bids:source:sub-1/anat/sub-1_T1w.nii",
		"bids::sub-1/anat/sub-1_T1w.nii": "bids:source:sub-1/anat/sub-1_T1w.nii",
		"bids:other:a/b.nii":             "bids:other:a/b.nii",
		"n/a":                            "n/a",
	} {
		if got := deriveLinks([]any{link}, "sub-1"); !reflect.DeepEqual(got, []any{expected}) {
			t.Errorf("%s: got %v, expected %s", link, got, expected)
		}
	}
}
