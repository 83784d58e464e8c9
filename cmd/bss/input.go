package main

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/bss/bss/audio"
)

// addInputFlags declares the flags that override how an input file is parsed.
func addInputFlags(fs *pflag.FlagSet) *audio.Options {
	opts := new(audio.Options)
	fs.Float64Var(&opts.Rate, "rate", 0, "sampling rate in `HZ`, overriding the file's")
	fs.StringSliceVar(&opts.Include, "include", nil, "use only these `CHANNELS`: names, patterns such as 'EEG*', or positions from 1")
	fs.StringSliceVar(&opts.Exclude, "exclude", nil, "exclude these `CHANNELS`")
	addEnumFlag(fs, &opts.Orientation, "orientation", "channel axis of a table or array", audio.Orientations...)
	addEnumFlag(fs, &opts.Decimal, "decimal", "decimal separator of a text table", audio.Decimals...)
	fs.StringVar(&opts.Array, "array", "", "read the array `NAME` of an NPZ or MAT-file")
	fs.BoolVar(&opts.Audio, "audio", false, "treat a table or array as audio")
	fs.BoolVar(&opts.AllChannels, "all-channels", false, "keep the channels whose values look like a marker, a counter or a clock")
	return opts
}

// expandFileArgs expands wildcards, which Windows shells do not, in the flags that are
// lists of files and in the operands, which it returns.
func expandFileArgs(fs *pflag.FlagSet) (operands []string, err error) {
	ignoreCase := runtime.GOOS == "windows"
	fs.Visit(func(f *pflag.Flag) {
		placeholder, _ := pflag.UnquoteUsage(f)
		if files, ok := f.Value.(pflag.SliceValue); ok && placeholder == "FILE" {
			err = cmp.Or(err, files.Replace(expandWildcards(files.GetSlice(), ignoreCase)))
		}
	})
	return expandWildcards(fs.Args(), ignoreCase), err
}

// expandWildcards replaces each pattern with its sorted matches, as a POSIX shell does: hidden files match only a pattern
// that starts with a dot, and a pattern with no match is kept. An existing path is never treated as a pattern.
func expandWildcards(paths []string, ignoreCase bool) (expanded []string) {
	for _, path := range paths {
		var matches []string
		if _, err := os.Lstat(path); err != nil && strings.ContainsAny(path, "*?") {
			matches, _ = filepath.Glob(convertToGlob(path, ignoreCase)) // a malformed pattern matches nothing
		}
		isHidden := func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }
		if !isHidden(path) {
			matches = slices.DeleteFunc(matches, isHidden)
		}
		if len(matches) == 0 {
			matches = []string{path}
		}
		expanded = append(expanded, matches...)
	}
	return expanded
}

// convertToGlob returns a [filepath.Glob] pattern in which only * and ? are special, as on Windows.
// ignoreCase applies to the last element of path.
func convertToGlob(path string, ignoreCase bool) string {
	directory, name := filepath.Split(path)
	var glob strings.Builder
	glob.WriteString(strings.ReplaceAll(directory, "[", "[[]"))
	for _, r := range name {
		if r == '[' || ignoreCase && unicode.IsLetter(r) {
			glob.WriteString("[" + string(unicode.ToLower(r)) + string(unicode.ToUpper(r)) + "]")
		} else {
			glob.WriteString(string(r))
		}
	}
	return glob.String()
}
