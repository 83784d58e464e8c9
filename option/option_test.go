package option_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"testing"

	"github.com/bss/bss/option"
)

func TestSetFormatsValue(t *testing.T) {
	for expected, value := range map[string]any{"3": 3, "0.5": 0.5, "true": true, "room": "room", "": ""} {
		if got := option.Set("name", value); got != (option.Setting{Name: "name", Value: expected}) {
			t.Errorf("Set(name, %#v) = %+v, expected Value %q", value, got, expected)
		}
	}
}

func TestSettingMarshalsWithStableKeys(t *testing.T) {
	const expected = `[{"option":"sources","value":"3"},{"option":"fixed-sign"}]`
	got, err := json.Marshal([]option.Setting{option.Set("sources", 3), {Name: "fixed-sign"}})
	if err != nil || string(got) != expected {
		t.Errorf("got %s, %v; expected %s", got, err, expected)
	}
}

func TestNilSpellerFormatsNameValuePairs(t *testing.T) {
	for name, c := range map[string]struct {
		settings []option.Setting
		expected string
	}{
		"no settings":         {nil, ""},
		"name and value":      {[]option.Setting{option.Set("sources", 3)}, "sources=3"},
		"name only":           {[]option.Setting{{Name: "fixed-sign"}}, "fixed-sign"},
		"positional argument": {[]option.Setting{{Value: "mix.wav"}}, "mix.wav"},
		"value ends with =":   {[]option.Setting{option.Set("output", "YQ==")}, "output=YQ=="},
		"argument within =":   {[]option.Setting{{Value: "=a="}}, "=a="},
		"several settings":    {[]option.Setting{{Value: "mix.wav"}, option.Set("seed", 1)}, "mix.wav seed=1"},
	} {
		if got := option.Speller(nil).Spell(c.settings...); got != c.expected {
			t.Errorf("%s: got %q, expected %q", name, got, c.expected)
		}
	}
}

func TestSpellDelegatesToSpeller(t *testing.T) {
	settings := []option.Setting{option.Set("sources", 3), {Name: "online"}}
	var received []option.Setting
	speller := option.Speller(func(settings ...option.Setting) string {
		received = settings
		return "formatted"
	})
	if got := speller.Spell(settings...); got != "formatted" || !slices.Equal(received, settings) {
		t.Errorf("got %q from settings %v, expected %q from %v", got, received, "formatted", settings)
	}
}

func TestErrorsIdentifyOptionAndWrapCause(t *testing.T) {
	for name, c := range map[string]struct {
		err       error
		isInvalid bool
	}{
		"Invalid": {option.Invalid("output", "cannot write %s: %w", "out", fs.ErrExist), true},
		"Needed":  {option.Needed("output", "cannot write %s: %w", "out", fs.ErrExist), false},
	} {
		t.Run(name, func(t *testing.T) {
			wrapped := fmt.Errorf("mix.wav: %w", c.err)
			got, ok := errors.AsType[*option.Error](wrapped)
			if !ok {
				t.Fatalf("%v does not wrap an *option.Error", wrapped)
			}
			if got.Setting != (option.Setting{Name: "output"}) || got.Invalid != c.isInvalid {
				t.Errorf("got %+v with Invalid %t, expected option output with Invalid %t", got.Setting, got.Invalid, c.isInvalid)
			}
			if expected := "cannot write out: " + fs.ErrExist.Error(); got.Error() != expected {
				t.Errorf("message is %q, expected %q", got.Error(), expected)
			}
			if !errors.Is(wrapped, fs.ErrExist) {
				t.Errorf("%v does not wrap fs.ErrExist", wrapped)
			}
		})
	}
}

type algorithm string

var algorithms = []algorithm{"newton", "nlpca"}

func TestOneOfAcceptsEmptyAndAllowedValues(t *testing.T) {
	for _, value := range []algorithm{"", "newton", "nlpca"} {
		if err := option.OneOf("algorithm", value, algorithms); err != nil {
			t.Errorf("%q: got %v, expected no error", value, err)
		}
	}
}

func TestOneOfRejectsUnknownValues(t *testing.T) {
	for _, value := range []algorithm{"ica", "Newton", "newton "} {
		err := option.OneOf("algorithm", value, algorithms)
		got, ok := errors.AsType[*option.Error](err)
		if !ok || got.Name != "algorithm" || !got.Invalid {
			t.Fatalf("%q: got %#v, expected an invalid-option error for algorithm", value, err)
		}
		if expected := fmt.Sprintf("unknown algorithm %q: choose from newton, nlpca", value); got.Error() != expected {
			t.Errorf("message is %q, expected %q", got.Error(), expected)
		}
	}
}
