package main

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// newCompletionCommand replaces cobra's default, which has no --json and exits with 0 for an unknown shell.
func newCompletionCommand() *cobra.Command {
	shells := []string{"bash", "fish", "zsh"}
	cmd := &cobra.Command{
		Use:   "completion " + strings.Join(shells, "|"),
		Short: "Print a shell completion script",
		Example: `  source <(bss completion bash)    # in ~/.bashrc
  source <(bss completion zsh)     # in ~/.zshrc, after compinit
  bss completion fish > ~/.config/fish/completions/bss.fish`,
		ValidArgs: shells,
	}
	return setHandler(cmd, func(_ context.Context, con *console, args []string) error {
		if len(args) != 1 || !slices.Contains(shells, args[0]) {
			return newUsageError("expected one shell: %s", joinValues(shells))
		}
		if !con.json {
			return writeCompletionScript(con.results, cmd.Root(), args[0])
		}
		var script strings.Builder
		if err := writeCompletionScript(&script, cmd.Root(), args[0]); err != nil {
			return err
		}
		return con.printResult(map[string]string{"script": script.String()}, nil)
	})
}

func writeCompletionScript(w io.Writer, root *cobra.Command, shell string) error {
	switch shell {
	case "fish":
		return root.GenFishCompletion(w, true)
	case "zsh":
		return root.GenZshCompletion(w)
	}
	if err := root.GenBashCompletionV2(w, false); err != nil {
		return err
	}
	_, err := io.WriteString(w, bashFallback)
	return err
}

// bashFallback overrides the function with which cobra's script splits the command line if the
// bash-completion package is not loaded. cobra's version calls into that package, and so fails without it.
const bashFallback = `
__bss_init_completion() {
    local line=${COMP_LINE:0:COMP_POINT}
    read -ra words <<<"$line"
    [[ $line == *' ' ]] && words+=('')
    cword=$((${#words[@]} - 1))
    cur=${words[cword]}
}
`

// completionsAnnotation is the flag annotation that holds the values to complete.
const completionsAnnotation = "completions"

// setCompletions sets the values that a shell offers for the flag name.
func setCompletions[T ~string](fs *pflag.FlagSet, name string, values ...T) {
	completions := make([]string, len(values))
	for i, value := range values {
		completions[i] = string(value)
	}
	_ = fs.SetAnnotation(name, completionsAnnotation, completions) // fails only for an undeclared flag
}

// registerFlagCompletions makes each flag of cmd complete with completeFlagValue.
func registerFlagCompletions(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		// Registration fails only for an undeclared flag or a duplicate.
		_ = cmd.RegisterFlagCompletionFunc(f.Name, func(_ *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return completeFlagValue(f, prefix)
		})
	})
}

// completeFlagValue returns the values of f that start with prefix; for a list flag, it completes the item
// after the last comma. File name completion is enabled only for flags that take a path.
func completeFlagValue(f *pflag.Flag, prefix string) (completions []cobra.Completion, _ cobra.ShellCompDirective) {
	if placeholder, _ := pflag.UnquoteUsage(f); slices.Contains([]string{"FILE", "DIR", "MODEL", "MATRIX"}, placeholder) {
		return nil, cobra.ShellCompDirectiveDefault
	}
	var previousItems string
	if _, isList := f.Value.(pflag.SliceValue); isList {
		previousItems = prefix[:strings.LastIndex(prefix, ",")+1]
	}
	for _, value := range f.Annotations[completionsAnnotation] {
		if strings.HasPrefix(previousItems+value, prefix) {
			completions = append(completions, previousItems+value)
		}
	}
	return completions, cobra.ShellCompDirectiveNoFileComp
}
