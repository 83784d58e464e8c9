package main

import (
	"math"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// TestCompareDocumentation runs the console blocks of docs/compare.md in order. The lines after a command are
// an excerpt of its output: each must begin a line of that, with numbers equal to within a tolerance.
func TestCompareDocumentation(t *testing.T) {
	if testing.Short() {
		t.Skip("runs a whole study")
	}
	page, err := os.ReadFile("../../docs/compare.md")
	if err != nil {
		t.Fatal(err)
	}
	directory, checkedCount := t.TempDir(), 0
	for _, block := range regexp.MustCompile("(?s)```console\r?\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		var command, output string
		var remainingLines []string
		for line := range strings.Lines(block[1]) {
			if commandLine, isCommand := strings.CutPrefix(line, "$ "); isCommand {
				command, output = commandLine, runDocumentedCommand(t, directory, commandLine)
				remainingLines = strings.Split(output, "\n")
			} else if i := slices.IndexFunc(remainingLines, func(got string) bool { return matchesExcerpt(got, line) }); i >= 0 {
				remainingLines, checkedCount = remainingLines[i+1:], checkedCount+1
			} else {
				t.Errorf("the output of %slacks the line\n%sIt is:\n%s", command, line, output)
				break
			}
		}
	}
	if checkedCount == 0 {
		t.Error("no line was checked")
	}
}

// runDocumentedCommand runs a command whose words may be in single quotes, and returns its standard output.
func runDocumentedCommand(t *testing.T, directory, line string) string {
	t.Helper()
	words := regexp.MustCompile(`'[^']*'|\S+`).FindAllString(line, -1)
	for i, word := range words {
		words[i] = strings.Trim(word, "'")
	}
	var messages strings.Builder
	command := exec.CommandContext(t.Context(), words[0], words[1:]...) // TestMain has put bss on the PATH
	command.Dir, command.Stderr = directory, &messages
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s%v: %s", line, err, &messages)
	}
	return string(output)
}

// matchesExcerpt reports whether the words of line begin with those of excerpt.
func matchesExcerpt(line, excerpt string) bool {
	const toleranceDB = 0.35 // for other vector instructions
	words, expectedWords := strings.Fields(line), strings.Fields(excerpt)
	return len(words) >= len(expectedWords) && slices.EqualFunc(words[:len(expectedWords)], expectedWords, func(word, expectedWord string) bool {
		got, gotErr := strconv.ParseFloat(word, 64)
		expected, expectedErr := strconv.ParseFloat(expectedWord, 64)
		return word == expectedWord || gotErr == nil && expectedErr == nil && math.Abs(got-expected) < toleranceDB
	})
}
