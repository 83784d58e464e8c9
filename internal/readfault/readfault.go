// Package readfault injects read errors, to test that a function returns them.
package readfault

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/bss/bss/series"
)

var errInjected = errors.New("injected read error")

// AssertReturnsErrors calls run once to count its reads, and then up to trialCount times with one failing
// read each, evenly spaced from the first read to the last. run must read through readers that it has passed
// to wrap, and must return the injected error. trialCount must be at least 2.
func AssertReturnsErrors(t *testing.T, trialCount int64, run func(wrap func(series.Reader) series.Reader) error) {
	t.Helper()
	runWithFault := func(failingRead int64) (int64, error) { // reads are numbered from 1
		var readCount atomic.Int64
		err := run(func(r series.Reader) series.Reader {
			return series.Lazy{Description: r.Info(), Read: func(dst series.Block, startSample int) error {
				if readCount.Add(1) == failingRead {
					return errInjected
				}
				return r.ReadAt(dst, startSample)
			}}
		})
		return readCount.Load(), err
	}
	readCount, err := runWithFault(0)
	if err != nil || readCount == 0 {
		t.Fatalf("without a fault: got %d reads and error %v, expected some reads and no error", readCount, err)
	}
	trialCount = min(trialCount, readCount)
	for trial := range trialCount {
		failingRead := 1 + trial*(readCount-1)/max(1, trialCount-1)
		if _, err := runWithFault(failingRead); !errors.Is(err, errInjected) {
			t.Errorf("read %d of %d failed: got error %v, expected %v", failingRead, readCount, err, errInjected)
		}
	}
}
