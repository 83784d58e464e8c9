package clean

import (
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/series"
)

// identityModel has one source for each of its channels.
type identityModel int

func (m identityModel) Sources() int                                 { return int(m) }
func (m identityModel) Apply(r series.Reader) (series.Reader, error) { return r, nil }

func (m identityModel) Image(r series.Reader, sources ...int) (series.Reader, error) {
	return series.Map(r, r.Info(), func(dst, src series.Block) {
		dst.Clear()
		for _, k := range sources {
			copy(dst.Row(k), src.Row(k))
		}
	}), nil
}

func TestPlanRemovesSelectedSources(t *testing.T) {
	x := series.Signal{Block: scenariotest.GenerateNoise(3, 4000, 0, 1), Rate: 250}
	reference := series.Select(x, []int{1})
	for name, c := range map[string]struct {
		request  Request
		expected []int
	}{
		"nothing":              {Request{}, nil},
		"repeated numbers":     {Request{Sources: []int{3, 1, 3}}, []int{1, 3}},
		"kept number":          {Request{Sources: []int{1, 2}, Keep: []int{1}}, []int{2}},
		"reference and number": {Request{Sources: []int{3}, References: reference}, []int{2, 3}},
		"kept reference":       {Request{References: reference, Keep: []int{2}}, nil},
		"every source":         {Request{Sources: []int{1, 2, 3}}, []int{1, 2, 3}},
	} {
		removal, err := Plan(t.Context(), x, identityModel(3), nil, c.request)
		if err != nil || !slices.Equal(removal.SourceNumbers, c.expected) || (removal.Removed == nil) != (c.expected == nil) {
			t.Fatalf("%s: got %+v and error %v, expected the sources %v", name, removal, err, c.expected)
		}
		if slices.Contains(removal.Warnings, "every source was removed") != (len(c.expected) == x.Rows) {
			t.Errorf("%s: got the warnings %q", name, removal.Warnings)
		}
		if removal.Removed == nil {
			continue
		}
		removed := scenariotest.LoadSignal(removal.Removed)
		for k := range x.Rows {
			if slices.Equal(removed.Row(k), x.Row(k)) != slices.Contains(c.expected, k+1) {
				t.Errorf("%s: channel %d of the removed signal is wrong", name, k)
			}
		}
	}
}

func TestPlanRejectsInvalidRequests(t *testing.T) {
	for expected, request := range map[string]Request{
		"no source 3": {Sources: []int{3}}, "no source 4": {Keep: []int{4}}, "instantaneous mixing": {Kinds: []artifact.Kind{artifact.Eyes}},
	} {
		if _, err := Plan(t.Context(), series.Signal{}, identityModel(2), nil, request); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got error %v, expected %q", err, expected)
		}
	}
}

func TestCheckOutputNameRequiresInputFormat(t *testing.T) {
	for path, isValid := range map[string]bool{"y.edf": true, "y.EDF": true, "y": true, "-": true, "y.wav": false, "y.fif": false, "y.vhdr": false} {
		if err := CheckOutputName(path, "x.edf", audio.EDF); (err == nil) != isValid {
			t.Errorf("%s: got error %v", path, err)
		}
	}
}
