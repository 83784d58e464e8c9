package online_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/linalg/dense"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func generateAudioSources(seconds int, families ...string) series.Signal {
	return series.Signal{Block: Must(samples.Generate(families, seconds*samples.Rate, 1)), Rate: samples.Rate, Audio: true}
}

func mixInstantaneous(s series.Reader, weights ...float64) series.Signal {
	n := len(s.Info().Channels)
	return Must(series.Load(context.Background(), Must(samples.Mix(s, mat.NewDense(len(weights)/n, n, weights)))))
}

func mixConvolutive(s series.Signal) series.Signal {
	responses := Must(samples.Room{Distance: 1}.Responses())
	return Must(series.Load(context.Background(), Must(samples.Convolve(s, responses))))
}

// measureMinSDR returns the minimum SDR of y over the samples [from, to). Output i must be source i.
func measureMinSDR(t *testing.T, s, y series.Reader, from, to int) float64 {
	t.Helper()
	minSDR := math.Inf(1)
	for i, score := range Must(metrics.Evaluate(t.Context(), series.Section(s, from, to), series.Section(y, from, to), metrics.Options{})).Sources {
		if minSDR = min(minSDR, float64(score.SDR)); score.Estimate != i {
			t.Errorf("source %d is in output %d", i, score.Estimate)
		}
	}
	return minSDR
}

// processStream returns the output of s for x, compensated for its latency.
func processStream(s *bss.Stream, x series.Signal) series.Signal {
	y := series.NewBlock(x.Rows, x.Cols+s.Latency())
	y.Slice(0, x.Cols).Copy(x.Block)
	Must(0, s.Process(y, y))
	x.Block = y.Slice(s.Latency(), y.Cols)
	return x
}

func listStreamOptions() map[string]bss.StreamOptions {
	options := map[string]bss.StreamOptions{"room": {Options: bss.Options{Mixing: bss.Room}}}
	for _, algorithm := range []nlpca.Algorithm{bss.AutoAlgorithm, nlpca.NonlinearPCA, nlpca.LeastSquares, nlpca.Bigradient} {
		options[string(algorithm)] = bss.StreamOptions{Algorithm: algorithm}
	}
	return options
}

func TestStreamIsInvariantToBlockSizeAndDoesNotAllocate(t *testing.T) {
	x := mixInstantaneous(generateAudioSources(2, "speech", "uniform"), 1, 0.6, 0.5, 1)
	x.Row(0)[5000] = float32(math.NaN())
	x.Slice(20000, 23000).Clear()
	for name, o := range listStreamOptions() {
		unchunked, chunked := series.NewBlock(2, x.Cols), x.Clone()
		Must(0, Must(bss.NewStream(2, x.Rate, o)).Process(unchunked, x.Block))
		s, rng := Must(bss.NewStream(2, x.Rate, o)), dense.NewRand(1)
		for from := 0; from < x.Cols; {
			to := min(from+rng.IntN(1+1<<rng.IntN(11)), x.Cols)
			Must(0, s.Process(chunked.Slice(from, to), chunked.Slice(from, to)))
			from = to
		}
		if !slices.Equal(unchunked.Row(0), chunked.Row(0)) || !slices.Equal(unchunked.Row(1), chunked.Row(1)) {
			t.Errorf("%s: the output depends on the block size", name)
		}
		if n := testing.AllocsPerRun(1, func() { Must(0, s.Process(unchunked, x.Block)) }); n > 0 {
			t.Errorf("%s: %g allocations", name, n)
		}
	}
}

func TestConvolutiveStreamImprovesSDRAndRetainsFilters(t *testing.T) {
	sources := generateAudioSources(15, "speech", "speech")
	x, o := mixConvolutive(sources), listStreamOptions()["room"]
	s := Must(bss.NewStream(2, x.Rate, o))
	expected := measureMinSDR(t, sources, x, x.Cols/2, x.Cols) + 5
	if got := measureMinSDR(t, sources, processStream(s, x), x.Cols/2, x.Cols); got < expected {
		t.Errorf("after convergence: %.1f dB, expected %.1f", got, expected)
	}
	corrupted := x
	corrupted.Block = x.Slice(0, x.Cols/3).Clone()
	clear(corrupted.Row(1))
	corrupted.Row(0)[100] = float32(math.NaN())
	if processStream(s, corrupted); !slices.Equal(s.Health().Dead, []int{1}) {
		t.Errorf("with a flat channel: %+v", s.Health())
	}
	o.Start = new(bss.Model)
	Must(0, json.Unmarshal(Must(json.Marshal(Must(s.Model()))), o.Start))
	x.Block = x.Slice(0, 4*samples.Rate)
	expected = measureMinSDR(t, sources, x, samples.Rate/2, x.Cols) + 5
	for name, y := range map[string]series.Reader{
		"after the channel recovers": processStream(s, x), "applied": Must(o.Start.Apply(x)), "resumed": processStream(Must(bss.NewStream(2, x.Rate, o)), x),
	} {
		if got := measureMinSDR(t, sources, y, samples.Rate/2, x.Cols); got < expected {
			t.Errorf("%s: %.1f dB, expected %.1f", name, got, expected)
		}
	}
}

func TestStreamInitializesFromModel(t *testing.T) {
	sources := generateAudioSources(4, "speech", "laplace")
	x := mixInstantaneous(sources, 1, 0.6, 0.5, 1, 0.2, -0.1)
	noisy := Must(series.Load(t.Context(), Must(samples.AddNoise(t.Context(), x, -60, 1))))
	fitted, _, err := bss.Fit(t.Context(), noisy, bss.Options{Sources: 2, Mixing: bss.Instant})
	s := Must(bss.NewStream(3, x.Rate, bss.StreamOptions{}))
	processStream(s, noisy)
	for name, model := range map[string]*bss.Model{"fitted to fewer sources": Must(fitted, err), "streamed": Must(s.Model())} {
		for _, algorithm := range []nlpca.Algorithm{bss.AutoAlgorithm, nlpca.Bigradient} {
			y := processStream(Must(bss.NewStream(3, x.Rate, bss.StreamOptions{Start: model, Algorithm: algorithm})), noisy)
			if got := measureMinSDR(t, sources, y, 0, samples.Rate/2); got < 20 {
				t.Errorf("%s, %s: the first half second has %.1f dB", name, algorithm, got)
			}
		}
	}
}

func TestStreamCanBeQueriedConcurrently(t *testing.T) {
	x := mixInstantaneous(generateAudioSources(4, "speech", "uniform"), 1, 0.6, 0.5, 1)
	s := Must(bss.NewStream(2, x.Rate, bss.StreamOptions{}))
	go processStream(s, x)
	for s.Health().Frames < int64(x.Cols) {
		Must(s.Model())
	}
	if h := s.Health(); !h.Settled || h.Correlation > 0.1 || h.Dead != nil {
		t.Errorf("%+v", h)
	}
}

// blockingReader returns its bytes, and then cancels and blocks, as an idle capture device does.
type blockingReader struct {
	io.Reader
	cancel  func()
	release <-chan struct{}
}

func (s blockingReader) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil {
		s.cancel()
		<-s.release
	}
	return n, err
}

func TestPipe(t *testing.T) {
	sources := generateAudioSources(3, "speech", "uniform")
	x := mixInstantaneous(sources, 1, 0.6, 0.5, 1)
	format, in := audio.Stream{Raw: audio.F32LE, Channels: 2, Rate: x.Rate}, new(bytes.Buffer)
	Must(0, Must(audio.NewEncoder(in, format)).Write(x.Block))

	t.Run("convolutive output is complete and time-aligned", func(t *testing.T) {
		var out bytes.Buffer
		piped := Must(bss.Pipe(t.Context(), &out, bytes.NewReader(in.Bytes()), bss.PipeOptions{Format: format, StreamOptions: listStreamOptions()["room"]}))
		if out.Len() != in.Len() || piped.Frames != int64(x.Cols) {
			t.Fatalf("%d bytes of %d, %d samples", out.Len(), in.Len(), piped.Frames)
		}
		y := series.NewBlock(2, 1000) // before any adaptation
		Must(Must(audio.NewDecoder(&out, format)).Read(y))
		for k, v := range y.Row(1) {
			if math.Abs(float64(v-x.Row(1)[k])) > 0.1 {
				t.Fatalf("sample %d is %g, expected %g", k, v, x.Row(1)[k])
			}
		}
	})
	t.Run("an interrupt during a read saves the model", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		path := filepath.Join(t.TempDir(), "state.json")
		r := blockingReader{bytes.NewReader(in.Bytes()), cancel, t.Context().Done()}
		if _, err := bss.Pipe(ctx, io.Discard, r, bss.PipeOptions{Format: format, SaveFile: path}); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		if got := measureMinSDR(t, sources, Must(Must(bss.LoadModel(path)).Apply(x)), 0, x.Cols); got < 25 {
			t.Errorf("the saved model gives %.1f dB", got)
		}
	})
	t.Run("a closed pipe is no error", func(t *testing.T) {
		r, w := io.Pipe()
		if _, err := bss.Pipe(t.Context(), w, bytes.NewReader(in.Bytes()), bss.PipeOptions{Format: Must(format, r.Close())}); err != nil {
			t.Error(err)
		}
	})
}

// BenchmarkStream reports the speed of one core as a multiple of real time, at 48 kHz
// in blocks of 10 ms.
func BenchmarkStream(b *testing.B) {
	const rate, block = 48000, 480
	for _, name := range []string{"auto", "nlpca", "lsnlpca", "bigradient", "room"} {
		n := map[bool]int{true: 2, false: 8}[name == "room"]
		b.Run(fmt.Sprintf("%s/channels=%d", name, n), func(b *testing.B) {
			x := mixInstantaneous(generateAudioSources(12, slices.Repeat([]string{"bursty"}, n)...), samples.RandomMixing(n, n, 5, 1).RawMatrix().Data...)
			s, y := Must(bss.NewStream(n, rate, listStreamOptions()[name])), series.NewBlock(n, block)
			processStream(s, x)
			b.ReportAllocs()
			for from := 0; b.Loop(); from = (from + block) % x.Cols {
				Must(0, s.Process(y, x.Slice(from, from+block)))
			}
			b.ReportMetric(float64(b.N)*block/rate/b.Elapsed().Seconds(), "x-realtime")
			b.ReportMetric(1000*float64(s.Latency()+block)/rate, "ms-latency")
		})
	}
}
