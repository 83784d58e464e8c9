package inapplicable

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestIgnoreDropsOnlyMarkedErrors(t *testing.T) {
	for _, c := range []struct {
		err     error
		ignored bool
	}{
		{Errorf("%d samples are too few", 3), true},
		{fmt.Errorf("file.wav: %w", Mark(io.ErrShortBuffer)), true},
		{io.ErrUnexpectedEOF, false},
		{Mark(context.Canceled), false},
		{Mark(context.DeadlineExceeded), false},
	} {
		if got := Ignore(c.err) == nil; got != c.ignored {
			t.Errorf("%v: ignored is %v, expected %v", c.err, got, c.ignored)
		}
	}
}

func TestMarkKeepsTheMessageAndTheCause(t *testing.T) {
	if err := Mark(io.ErrShortBuffer); err.Error() != io.ErrShortBuffer.Error() || !errors.Is(err, io.ErrShortBuffer) {
		t.Errorf("got %v, expected %v", err, io.ErrShortBuffer)
	}
	if err := Mark(nil); err != nil {
		t.Errorf("got %v, expected nil", err)
	}
}
