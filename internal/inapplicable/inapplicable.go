// Package inapplicable marks the errors that mean "this method does not apply to this data", such as too
// few samples or a singular covariance. Method selection skips a method only on such an error; every other
// error, such as a failed read or a cancelled context, stops the job.
package inapplicable

import (
	"context"
	"errors"
	"fmt"
)

// Err matches every marked error under [errors.Is].
var Err = errors.New("the method does not apply")

// markedError has the message of the error that it wraps.
type markedError struct{ error }

func (e markedError) Unwrap() error        { return e.error }
func (e markedError) Is(target error) bool { return target == Err }

// Errorf is [fmt.Errorf] for a marked error.
func Errorf(format string, args ...any) error { return markedError{fmt.Errorf(format, args...)} }

// Mark marks the error of a computation that does no I/O. It returns nil and context errors unchanged.
func Mark(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return markedError{err}
}

// Ignore returns nil if err is marked, and otherwise err.
func Ignore(err error) error {
	if errors.Is(err, Err) {
		return nil
	}
	return err
}
