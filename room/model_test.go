package room

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/bss/bss/internal/linalg/kernel"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func fitSmallModel() (*Model, samples.Take) {
	s := SimulateRoom(LoadRecordings(2, 0.25), samples.Room{})
	model, _, _ := fitAndSeparate(s, Settings{Frame: auxiva.MinTaps})
	return model, s
}

func TestModelRoundTripsThroughJSON(t *testing.T) {
	model, _ := fitSmallModel()
	loaded := new(Model)
	if err := json.Unmarshal(Must(json.Marshal(model)), loaded); err != nil || !reflect.DeepEqual(loaded, model) {
		t.Fatalf("the model changed (error: %v)", err)
	}
}

func TestUnmarshalRejectsInvalidModels(t *testing.T) {
	model, _ := fitSmallModel()
	for cause, corrupt := range map[string]func(*Model){
		"channel count":     func(s *Model) { s.Channels = 33 },
		"microphones":       func(s *Model) { s.Microphones = []int{1, 0} },
		"means":             func(s *Model) { s.Means = nil },
		"tracks":            func(s *Model) { s.SourceOutputs = []int{2} },
		"power of two":      func(s *Model) { s.TapCount = 1 << 40 },
		"taps":              func(s *Model) { s.Taps = s.Taps[1:] },
		"quantization step": func(s *Model) { s.Steps = []float32{1, 1, 1, 1e30} },
	} {
		corrupted := *model
		corrupt(&corrupted)
		if err := json.Unmarshal(Must(json.Marshal(corrupted)), new(Model)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("expected an error about %q, got %v", cause, err)
		}
	}
}

func TestModelRejectsIncompatibleInput(t *testing.T) {
	model, s := fitSmallModel()
	_, channelError := model.Separate(series.Signal{Block: series.NewBlock(3, 10)})
	_, rateError := model.Separate(series.Signal{Block: s.Block, Rate: 44100})
	_, sourceError := model.Images(s, 2)
	if channelError == nil || rateError == nil || sourceError == nil {
		t.Errorf("errors for the channels, the rate and the source: %v, %v, %v", channelError, rateError, sourceError)
	}
}

func FuzzModel(f *testing.F) {
	model, s := fitSmallModel()
	f.Add(Must(json.Marshal(model)))
	f.Fuzz(func(t *testing.T, text []byte) {
		var m Model
		if m.UnmarshalJSON(text) != nil {
			return
		}
		x := series.Signal{Block: kernel.RepeatRow(s.Row(0), m.Channels)}
		if !kernel.IsFinite(mustLoad(m.Separate(x)).Data) || mustLoad(m.Images(x, 0)).Rows != m.Channels {
			t.Fatal("an accepted model does not work")
		}
	})
}
