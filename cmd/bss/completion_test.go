package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// runInShell runs setup, the completion script of shell, and then commands, and returns their output.
// The working directory contains the file input.wav.
func runInShell(t *testing.T, shell, setup, commands string) string {
	t.Helper()
	if _, err := exec.LookPath(shell); err != nil || testing.Short() {
		t.Skipf("requires %s on the PATH, and is skipped under -short", shell)
	}
	script, err := exec.Command("bss", "completion", shell).Output()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(shell)
	cmd.Stdin, cmd.Dir = strings.NewReader(setup+"\n"+string(script)+commands+"\n"), t.TempDir()
	// Under -race, every process would otherwise sleep for one second at exit.
	cmd.Env = append(cmd.Environ(), "GORACE=atexit_sleep_ms=0")
	if err := os.WriteFile(filepath.Join(cmd.Dir, "input.wav"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

// completeInBash returns the completions of the last word of each line, without the bash-completion
// package. "FILES" means that the shell's file name completion is enabled.
func completeInBash(t *testing.T, lines ...string) []string {
	commands := `print_completions() {
  COMP_LINE="bss $1" files=FILES
  COMP_POINT=${#COMP_LINE}
  $(complete -p bss | sed 's/.*-F \([^ ]*\).*/\1/')
  echo $files "${COMPREPLY[@]}"
}`
	for _, line := range lines {
		commands += "\nprint_completions '" + line + "'"
	}
	// compopt fails outside an interactive completion, and cobra's script calls it only if it is a builtin.
	const setup = `compopt() { [[ $* == '+o default' ]] && files=; }; type() { echo builtin; }`
	return strings.Split(runInShell(t, "bash", setup, commands), "\n")
}

func TestBashCompletesCommandsFlagsAndValues(t *testing.T) {
	cases := []struct{ line, expected string }{
		{"s", "separate score stream"},
		{"separate --mix", "--mixing"},
		{"separate x.wav --mixing ", "auto instant room"},
		{"separate x.wav -o out --mixing i", "instant"},
		{"separate --mixing=", "auto instant room"},
		{"separate --mixing=r", "room"},
		{"separate --nonlinearity s", "sign softsign skew"},
		{"compare --nonlinearity tanh,cu", `tanh\,cube`}, // shell-quoted
		{"clean --remove eyes,mu", `eyes\,muscle`},
		{"separate --seed ", ""},
		{"separate -o ", "FILES"},
		{"score --reference tr", "FILES"},
		{"separate --report mi", "FILES"},
		{"info --alg", ""},
		{"help cl", "clean"},
		{"completion ", "bash fish zsh"},
	}
	var lines []string
	for _, tc := range cases {
		lines = append(lines, tc.line)
	}
	for k, got := range completeInBash(t, lines...)[:len(cases)] {
		if got != cases[k].expected {
			t.Errorf("bss %s: got %q, expected %q", cases[k].line, got, cases[k].expected)
		}
	}
}

func TestBashCompletesEveryFlagInHelp(t *testing.T) {
	commands := newRootCommand().Commands()
	var lines []string
	for _, cmd := range commands {
		lines = append(lines, cmd.Name()+" --")
	}
	completions := completeInBash(t, lines...)
	for k, cmd := range commands {
		help, err := exec.Command("bss", cmd.Name(), "--help").Output()
		if err != nil {
			t.Fatal(err)
		}
		var expected []string
		for _, match := range regexp.MustCompile(`(?m)^  (?:-\w,|   ) (--[\w-]+)`).FindAllStringSubmatch(string(help), -1) {
			expected = append(expected, match[1])
		}
		if got := strings.Fields(completions[k]); !slices.Equal(got, expected) {
			t.Errorf("%s: got completions %q, expected the flags in its help, %q", cmd.Name(), got, expected)
		}
	}
}

func TestFishCompletesCommandsFlagsAndValues(t *testing.T) {
	got := runInShell(t, "fish", "", `for line in sep 'separate --mixing r' 'pca --min' 'score -r in' 'pca --seed in'; complete -C "bss $line" | cut -f1; end`)
	if expected := "separate\nroom\n--minor\ninput.wav\n"; got != expected {
		t.Errorf("got %q, expected %q", got, expected)
	}
}

func TestZshCompletesFlagValues(t *testing.T) {
	const setup = `compdef() { echo "$@" }; _describe() { echo $completions }`
	got := runInShell(t, "zsh", setup, "words=(bss separate --mixing '') CURRENT=4; _bss")
	if expected := "_bss bss\nauto instant room\n"; got != expected {
		t.Errorf("got %q, expected %q", got, expected)
	}
}
