package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestCommandsOfTheManualParse(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	// A command ends at a comment, a pipe or a redirection.
	commandPattern, commandCount := regexp.MustCompile(`(?m)(?:^|\| )bss ([a-z][^#|<>\n]*)`), 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(text, -1) {
			for _, match := range commandPattern.FindAllSubmatch(block[1], -1) {
				commandCount++
				cmd, args, err := newRootCommand().Find(strings.Fields(strings.ReplaceAll(string(match[1]), "'", "")))
				if err == nil {
					err = cmd.ParseFlags(args)
				}
				if err != nil {
					t.Errorf("%s: bss %s: %v", page, match[1], err)
				}
			}
		}
	}
	if commandCount < 40 {
		t.Errorf("found %d commands, expected at least 40", commandCount)
	}
}
