package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/option"
)

// enumValue is a flag value that is restricted to a list of allowed strings.
type enumValue[T ~string] struct {
	value   *T
	allowed []T
}

// addEnumFlag declares an enumValue flag whose default is *value.
func addEnumFlag[T ~string](fs *pflag.FlagSet, value *T, name, usage string, allowed ...T) {
	fs.Var(enumValue[T]{value, allowed}, name, usage+": "+joinValues(allowed))
	setCompletions(fs, name, allowed...)
}

// listNonlinearities returns the names of the nonlinearities that take no parameter.
func listNonlinearities() []string {
	names := []string{"auto", "entropy-rate", "density", "local-power"}
	for _, g := range nlpca.Nonlinearities() {
		names = append(names, g.Name)
	}
	return names
}

func (e enumValue[T]) String() string { return string(*e.value) }
func (e enumValue[T]) Type() string   { return "NAME" }

func (e enumValue[T]) Set(text string) error {
	*e.value = T(strings.ToLower(text))
	if !slices.Contains(e.allowed, *e.value) {
		return fmt.Errorf("use %s", joinValues(e.allowed))
	}
	return nil
}

// decimalValue is an integer flag value in base 10. pflag's own would parse 010 as octal.
type decimalValue[T int | uint64] struct{ value *T }

// addIntFlag declares a decimalValue flag whose default is *value.
func addIntFlag[T int | uint64](fs *pflag.FlagSet, value *T, name, shorthand, usage string) {
	fs.VarP(decimalValue[T]{value}, name, shorthand, usage)
}

func (d decimalValue[T]) String() string { return fmt.Sprint(*d.value) }
func (d decimalValue[T]) Type() string   { return "N" }

func (d decimalValue[T]) Set(text string) (err error) {
	switch value := any(d.value).(type) {
	case *int:
		*value, err = strconv.Atoi(text)
	case *uint64:
		*value, err = strconv.ParseUint(text, 10, 64)
	}
	return errors.Unwrap(err)
}

// positiveValue is a flag value that must be above zero, since the library interprets zero as the default.
type positiveValue[T int | float64] struct{ value *T }

func (p positiveValue[T]) String() string { return fmt.Sprint(*p.value) }
func (p positiveValue[T]) Type() string   { return "N" }

func (p positiveValue[T]) Set(text string) (err error) {
	switch value := any(p.value).(type) {
	case *int:
		*value, err = strconv.Atoi(text)
	case *float64:
		*value, err = strconv.ParseFloat(text, 64)
	}
	if isPositive := *p.value > 0; err == nil && !isPositive {
		return errors.New("it must be greater than 0")
	}
	return errors.Unwrap(err)
}

// addLearningFlags declares the flags that control the iteration of a learning rule.
func addLearningFlags(fs *pflag.FlagSet, learningRate *float64, batchSize, maxPasses *int, tolerance *float64) {
	fs.Var(positiveValue[float64]{learningRate}, "learning-rate", "initial step size `RATE` for a mini-batch or, with --online, for one sample")
	fs.Var(positiveValue[int]{batchSize}, "batch-size", "use mini-batches of `N` samples")
	fs.Var(positiveValue[int]{maxPasses}, "max-passes", "stop the learning rule after `N` passes over the data")
	fs.Var(positiveValue[float64]{tolerance}, "tolerance", "stop when no weight vector moves by more than `RADIANS` in a pass")
}

// outputValue is the value of --output. It rejects a second, different path, which usually
// comes from a misspelled long flag with one dash: pflag parses -onlin as -o nlin.
type outputValue struct{ path *string }

func (o outputValue) String() string { return *o.path }
func (o outputValue) Type() string   { return "string" }

func (o outputValue) Set(path string) error {
	if *o.path != "" && *o.path != path { // shell completion parses the same flags twice
		return fmt.Errorf("it is already set to %q", *o.path)
	}
	*o.path = path
	return nil
}

// checkLongFlags rejects a long flag of fs that is written with one dash, since pflag would parse -online as -o nline.
func checkLongFlags(fs *pflag.FlagSet, args []string) error {
	for _, arg := range args {
		if arg == "--" {
			break
		}
		if name, _, _ := strings.Cut(arg, "="); len(name) > 2 && name[0] == '-' && fs.Lookup(name[1:]) != nil {
			return newUsageError("%s needs two dashes: -%[1]s", name)
		}
	}
	return nil
}

// formatFlags formats settings as command-line flags, with shell quoting where needed.
func formatFlags(settings ...option.Setting) string {
	var words []string
	for _, s := range settings {
		switch {
		case s.Name == "":
			words = append(words, quoteShellWord(s.Value))
		case s.Value == "":
			words = append(words, "--"+s.Name)
		default:
			words = append(words, "--"+s.Name, quoteShellWord(s.Value))
		}
	}
	return strings.Join(words, " ")
}

func quoteShellWord(word string) string {
	needsQuoting := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-+.,:/", r)
	}
	if !strings.ContainsFunc(word, needsQuoting) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// formatError returns the message of err, followed by the flag that it concerns if fs declares that flag.
func formatError(err error, fs *pflag.FlagSet) string {
	optionErr, ok := errors.AsType[*option.Error](err)
	switch {
	case !ok || fs.Lookup(optionErr.Name) == nil:
		return err.Error()
	case optionErr.Name == "force":
		return err.Error() + " (--force replaces it)"
	}
	return fmt.Sprintf("%v (see %s)", err, formatFlags(optionErr.Setting))
}

// joinValues formats values as a comma-separated list.
func joinValues[T any](values []T) string {
	items := make([]string, len(values))
	for i, v := range values {
		items[i] = fmt.Sprint(v)
	}
	return strings.Join(items, ", ")
}

// addOutputFlags declares --output and --force. placeholder is DIR or FILE.
func addOutputFlags(fs *pflag.FlagSet, placeholder string, force *bool) (path *string) {
	path = new(string)
	fs.VarP(outputValue{path}, "output", "o", "write to `"+placeholder+"`")
	fs.BoolVarP(force, "force", "f", false, "replace existing output")
	return path
}
