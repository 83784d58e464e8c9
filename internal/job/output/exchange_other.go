//go:build !linux && !darwin

package output

import "errors"

func canExchange(string) bool { return false }

func exchangePaths(_, _ string) error { return errors.ErrUnsupported }

func copyOwnership(_, _ string) error { return nil }
