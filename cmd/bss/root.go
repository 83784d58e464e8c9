package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bss/bss/option"
)

// runCommandLine runs the subcommand that args name.
func runCommandLine(ctx context.Context, args []string) error {
	root := newRootCommand()
	if cmd, cmdArgs, err := root.Find(args); err == nil && cmd != root {
		if err := checkLongFlags(cmd.Flags(), cmdArgs); err != nil {
			return err
		}
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && cmd == root && !errors.As(err, new(usageError)) {
		return wrapUnknownCommand(root, err)
	}
	return err
}

// newRootCommand builds the command tree. It sets no cobra templates: linking
// text/template would disable the linker's dead-code elimination of methods.
func newRootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	cobra.MousetrapHelpText = "" // on Windows, also run when started from Explorer
	root := &cobra.Command{
		Use:                "bss",
		Short:              "bss separates mixed recordings and signal files into their sources",
		Example:            "  bss demo\n  bss separate mix.wav -o out",
		SilenceErrors:      true, // reportError prints them
		SilenceUsage:       true,
		DisableSuggestions: true, // wrapUnknownCommand lists every command
	}
	showVersion := root.Flags().Bool("version", false, "print the version")
	root.RunE = func(*cobra.Command, []string) error {
		if !*showVersion {
			return newUsageError("expected a command\n\n%s", formatHelp(root))
		}
		fmt.Println("bss", readVersion())
		return nil
	}
	root.AddCommand(
		newSeparateCommand(),
		newDebleedCommand(),
		newApplyCommand(),
		newCleanCommand(),
		newBatchCommand(),
		newDemoCommand(),
		newMixCommand(),
		newScoreCommand(),
		newCompareCommand(),
		newStreamCommand(),
		newInfoCommand(),
		newPCACommand(),
		newCompletionCommand(),
	)
	root.SetFlagErrorFunc(wrapFlagError)
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) { fmt.Println(formatHelp(cmd)) })

	// By default, "help" with an unknown command exits with 0.
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = func(_ *cobra.Command, args []string) error {
		if _, _, err := root.Find(args); err != nil {
			return wrapUnknownCommand(root, err)
		}
		return nil
	}
	return root
}

// handler runs a subcommand after its flags are parsed. args holds the operands.
type handler func(ctx context.Context, con *console, args []string) error

// rawOperandsAnnotation marks a subcommand whose handler expands wildcards itself.
const rawOperandsAnnotation = "raw-operands"

// setHandler makes cmd run handle, adds the flags that all subcommands have, and returns cmd.
// The subcommand's other flags must already be declared.
func setHandler(cmd *cobra.Command, handle handler) *cobra.Command {
	fs := cmd.Flags()
	fs.SortFlags = false
	con := newConsole(fs)
	registerFlagCompletions(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		defer con.clearProgress()
		if cmd.Annotations[rawOperandsAnnotation] == "" {
			args, err = expandFileArgs(fs)
		}
		if err == nil {
			err = handle(cmd.Context(), con, args)
		}
		optionErr, ok := errors.AsType[*option.Error](err)
		switch {
		case ok && optionErr.Invalid:
			return usageError{errors.New(formatError(err, fs))}
		case ok:
			return errors.New(formatError(err, fs))
		}
		return err
	}
	return cmd
}

// wrapUnknownCommand converts cobra's unknown-command error to a usageError that lists the subcommands.
func wrapUnknownCommand(root *cobra.Command, err error) error {
	var names []string
	for _, cmd := range root.Commands() {
		names = append(names, cmd.Name())
	}
	return newUsageError("%v: use %s", err, joinValues(names))
}

// wrapFlagError converts a flag parsing error to a usageError. For an unknown flag, it lists the flags of cmd.
func wrapFlagError(cmd *cobra.Command, err error) error {
	if !errors.As(err, new(*pflag.NotExistError)) {
		return usageError{err}
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
	return newUsageError("%v: %s takes %s", err, cmd.CommandPath(), joinValues(names))
}

// formatHelp returns cobra's help text, with the flag descriptions wrapped, and without
// pflag's annotations of boolean flags and empty lists.
func formatHelp(cmd *cobra.Command) string {
	const maxColumns, optionalValue = 100, "[=true|false]"
	fs := cmd.LocalFlags()
	wrapped := strings.NewReplacer(optionalValue, strings.Repeat(" ", len(optionalValue)), " (default [])", "").Replace(fs.FlagUsagesWrapped(maxColumns))
	usage := strings.Replace(cmd.UsageString(), fs.FlagUsages(), wrapped, 1)
	return cmd.Short + ".\n\n" + strings.TrimSpace(usage)
}
