package parallel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
)

func TestTryForReturnsErrorWithLowestIndex(t *testing.T) {
	err := TryFor(t.Context(), 1000, func(_, i int) error {
		if i%100 == 7 {
			return fmt.Errorf("job %d", i)
		}
		return nil
	})
	if err == nil || err.Error() != "job 7" {
		t.Errorf("got %v, expected the error of job 7", err)
	}
}

func TestForChunksOrderedDeliversInOrderUntilCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var starts []int
	err := ForChunksOrdered(ctx, 10000, 10, func(_, _, _ int) error { return nil }, func(_, from, _ int) error {
		if starts = append(starts, from); from == 500 {
			cancel()
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) || !slices.IsSorted(starts) || starts[50] != 500 || len(starts) == 1000 {
		t.Errorf("delivered the chunks at %v, with error %v", starts, err)
	}
}
