// Package option describes bss options and option errors independently of the user interface.
//
// Every options type in bss has a usable zero value, and a Validate method that each call
// runs before any work. An error that changing an option would resolve is an [*Error], which
// a program can map to its own interface, as the bss command does with flags.
package option

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bss/bss/internal/text"
)

// Setting is an option name and an optional value. Name is the name of the struct field in
// kebab case: "sources", "fixed-sign". A Setting with an empty Name is a positional
// argument, such as an input path.
type Setting struct {
	Name  string `json:"option"`
	Value string `json:"value,omitempty"`
}

// Set returns the Setting for name, with value formatted by [fmt.Sprint].
func Set(name string, value any) Setting { return Setting{name, fmt.Sprint(value)} }

// Speller formats settings in the syntax of a user interface. The bss command formats them as flags.
type Speller func(settings ...Setting) string

// Spell formats settings with s. A nil Speller formats them as space-separated name=value pairs.
func (s Speller) Spell(settings ...Setting) string {
	if s != nil {
		return s(settings...)
	}
	formatted := make([]string, len(settings))
	for i, setting := range settings {
		if setting.Name == "" || setting.Value == "" {
			formatted[i] = setting.Name + setting.Value
		} else {
			formatted[i] = setting.Name + "=" + setting.Value
		}
	}
	return strings.Join(formatted, " ")
}

// Error is an error that is attributable to one option.
type Error struct {
	Setting
	// Invalid reports whether the options are invalid regardless of the input. If it is false,
	// the input data or the state of the file system requires the setting.
	Invalid bool
	Err     error
}

// Error returns the message of e.Err.
func (e *Error) Error() string { return e.Err.Error() }

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }

// Invalid returns an [*Error] for an option that is out of range or conflicts with another.
// format and args are as for [fmt.Errorf].
func Invalid(name, format string, args ...any) error {
	return &Error{Name: name, Invalid: true, Err: fmt.Errorf(format, args...)}
}

// Needed returns an [*Error] for an operation that cannot proceed until the option name is set
// or changed. format and args are as for [fmt.Errorf].
func Needed(name, format string, args ...any) error {
	return &Error{Name: name, Err: fmt.Errorf(format, args...)}
}

// OneOf validates an enumerated option: it returns an [Invalid] error unless value is empty or in allowed.
func OneOf[T ~string](name string, value T, allowed []T) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return Invalid(name, "unknown %s %q: choose from %s", name, value, text.FormatList(allowed))
}
