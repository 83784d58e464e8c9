// Bss separates mixed recordings and signal files into their sources.
// Run "bss --help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
)

// usageError is an invalid command line. Its exit code is 2.
type usageError struct{ error }

func newUsageError(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errStatusFailed means that the outputs were written, but their quality status is "failed". Its exit code is 3.
var errStatusFailed = errors.New("the quality status is failed")

// version is set by the release build's linker flags.
var version string

func main() {
	log.SetOutput(io.Discard) // the FLAC library writes to the default logger
	configureHeap()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // restore the default handler, so that a second Ctrl-C terminates immediately
	os.Exit(reportError(runCommandLine(ctx, os.Args[1:])))
}

// reportError prints err, if it needs a message, and returns the exit code for it.
func reportError(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errStatusFailed):
		return 3
	case errors.Is(err, context.Canceled):
		err = errors.New("interrupted")
	}
	fmt.Fprintln(os.Stderr, "bss:", err)
	if errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}

func readVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
