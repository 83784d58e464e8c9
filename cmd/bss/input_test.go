package main

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestExpandWildcardsIgnoresCase(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"a.wav", "B.WAV", "._a.wav", "take [1].flac", "take 1.flac"} {
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got := expandWildcards([]string{"*.wav", "-", "*.edf", "take [1].*", ".?a.*"}, true)
	if expected := []string{"B.WAV", "a.wav", "-", "*.edf", "take [1].flac", "._a.wav"}; !slices.Equal(got, expected) {
		t.Errorf("got %q, expected %q", got, expected)
	}
}

func TestRedrawProgressErasesWithoutEscapes(t *testing.T) {
	var con console
	var out strings.Builder
	for _, line := range []string{"learn 10%", "é 5%", ""} {
		con.redrawProgress(&out, line)
	}
	if expected := "\r\rlearn 10%\r         \ré 5%\r    \r"; out.String() != expected {
		t.Errorf("got %q, expected %q", &out, expected)
	}
}
