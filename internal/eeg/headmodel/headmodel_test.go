package headmodel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"gonum.org/v1/gonum/spatial/r3"

	"github.com/bss/bss/internal/eeg/headtest"
	"github.com/bss/bss/series"
)

func newModel(channels []series.Channel) *Model { return New(channels, series.Indices(len(channels))) }

func nameChannels(names string) (channels []series.Channel) {
	for name := range strings.FieldsSeq(names) {
		channels = append(channels, series.Channel{Name: name})
	}
	return channels
}

func TestClosedFormMatchesLegendreSeries(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		electrode, source, moment := r3.Unit(headtest.NewRandomVector(rng)), headtest.NewCorticalPosition(rng), headtest.NewRandomVector(rng)
		if actual, expected := r3.Dot(computeDipoleGain(electrode, source), moment), headtest.ComputePotential(electrode, source, moment, 1); math.Abs(actual-expected) > 1e-6 {
			t.Fatalf("source %v, electrode %v: got %g, expected %g", source, electrode, actual, expected)
		}
	}
}

func TestEachSourceFitsItsOwnModelUnderAnyReference(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, count := range []int{8, 19, 32, 64, 128} {
		for _, reference := range []string{"M1", "Cz", "bipolar"} {
			eegCap := headtest.NewCap(headtest.ListSites(count), reference, rng)
			m := newModel(eegCap.Channels)
			if len(m.Channels) != count {
				t.Fatalf("%d of %d electrodes were located", len(m.Channels), count)
			}
			for range 10 {
				source, moment := headtest.NewCorticalPosition(rng), headtest.NewRandomVector(rng)
				brain, eyes := m.FitTopography(eegCap.RecordCorticalDipole(source, moment)), m.FitTopography(eegCap.RecordEyes(moment))
				heart := m.FitTopography(eegCap.Record(func(electrode r3.Vec) float64 { return r3.Dot(electrode, moment) }))
				if brain.Brain > 0.1 || eyes.Eyes > 0.1 || heart.Heart > 0.02 {
					t.Errorf("%d electrodes against %s, source %v: residuals %.3f (brain), %.3f (eyes), %.3f (heart)", count, reference, source, brain.Brain, eyes.Eyes, heart.Heart)
				}
			}
		}
	}
}

func TestCoordinatesLocateOnlyScalpElectrodes(t *testing.T) {
	named := newModel(nameChannels(strings.Join(headtest.ListSites(32), " ")))
	scalp, depth := series.Numbered("E", 32), series.Numbered("E", 32)
	for c, d := range named.derivations {
		scalp[c].Place = [3]float64{90 * d.electrode.X, 90*d.electrode.Y + 10, 90*d.electrode.Z + 40} // millimeters from between the ears
		shaft := named.derivations[c/4*4].electrode
		depth[c].Place = [3]float64{shaft.X * float64(20+15*(c%4)), shaft.Y * float64(20+15*(c%4)), shaft.Z * float64(20+15*(c%4))}
	}
	for c, d := range newModel(scalp).derivations {
		if r3.Norm(r3.Sub(d.electrode, named.derivations[c].electrode)) > 1e-6 {
			t.Errorf("electrode %d is at %v, expected %v", c, d.electrode, named.derivations[c].electrode)
		}
	}
	if newModel(depth) != nil {
		t.Error("depth electrodes were located on the scalp")
	}
}

func TestModelNeedsElectrodesAroundTheHead(t *testing.T) {
	for names, expected := range map[string]string{
		"E1 E2 E3 E4 E5 E6 E7 E8":       "none",
		"Oz O1 O2 PO3 POz PO7 PO8 PO4":  "none",
		"F1 F2 F3 F4 P1 P2 P3 P4 C1 C2": "none", // contacts of depth electrodes
		"F3 F4 C3 C4 O1 O2":             "[]",
		"Fp1 O1":                        "[0]",
		"TP9 AF7 AF8 TP10":              "[1 2]",
		"Fp1 Fz F4 F8 T7 O2":            "[0 3]",
	} {
		actual := "none"
		if m := newModel(nameChannels(names)); m != nil {
			actual = fmt.Sprint(m.PeriocularChannels())
		}
		if actual != expected {
			t.Errorf("%s: periocular channels %s, expected %s", names, actual, expected)
		}
	}
}
