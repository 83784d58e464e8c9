package parallel

import "testing"

func TestPanicsPropagateToCaller(t *testing.T) {
	noopJob := func(_, _, _ int) error { return nil }
	panickingJob := func(_, from, _ int) error {
		if from%7 == 3 {
			panic("boom")
		}
		return nil
	}
	for name, run := range map[string]func() error{
		"ForChunks": func() error { return ForChunks(t.Context(), 100, 1, panickingJob) },
		"prepare":   func() error { return ForChunksOrdered(t.Context(), 100, 1, panickingJob, noopJob) },
		"deliver":   func() error { return ForChunksOrdered(t.Context(), 100, 1, noopJob, panickingJob) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if cause := recover(); cause != "boom" {
					t.Errorf("recovered %v, expected the job's panic value", cause)
				}
			}()
			_ = run()
		})
	}
}
