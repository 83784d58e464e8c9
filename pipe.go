package bss

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"syscall"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/separator/online"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// PipeOptions say how to separate encoded audio as it arrives. The zero value takes WAV.
type PipeOptions struct {
	StreamOptions
	// Format describes raw input. The output is of the same kind; WAV comes out as float32.
	Format audio.Stream
	// ModelFile, if set, is loaded as the Start.
	ModelFile string
	// SaveFile, if set, receives the model when the stream ends, however it does.
	SaveFile string
	// Force lets SaveFile replace an earlier file.
	Force bool
	// Watch, if set, receives the health and the elapsed time after every second of audio.
	Watch func(h Health, seconds float64)
}

// Piped describes a stream that has ended.
type Piped struct {
	Health
	Saved    string   `json:"saved,omitempty"` // the file that holds the model
	Warnings []string `json:"warnings,omitempty"`
}

// Pipe separates the audio from r into w, in blocks of 10 ms, until r ends or the reader
// of w closes it. It writes as many samples as it reads, aligned in time.
//
// If ctx ends first, Pipe saves the model and returns at once, with the context's error.
// A read or write in progress is left to finish. The description is never nil.
func Pipe(ctx context.Context, w io.Writer, r io.Reader, o PipeOptions) (*Piped, error) {
	p, done := &pipe{PipeOptions: o}, make(chan error, 1)
	if err := p.open(w, r); err != nil {
		return new(Piped), err
	}
	defer p.modelOutput.Discard()
	go func() { done <- p.run(ctx, w, bufio.NewReaderSize(r, 1<<16)) }()
	var err error
	select {
	case <-ctx.Done():
		err = ctx.Err()
	case err = <-done:
	}
	if isClosedPipe(err) {
		err = nil
	}
	piped, saveErr := p.finish()
	if saveErr != nil {
		err = saveErr
	}
	return piped, err
}

// pipe is the state of one Pipe.
type pipe struct {
	PipeOptions
	modelOutput *output.File // nil if the model is not to be saved

	mu             sync.Mutex
	stream         *Stream // nil until the header has come
	writtenSamples int64
	clippedSamples int
	truncated      bool
}

// open loads the model, and validates everything that it can before the stream begins.
func (p *pipe) open(w io.Writer, r io.Reader) (err error) {
	guard := output.NewInputGuard(resolveModelPath(p.ModelFile))
	guard.AddStream(r)
	if p.ModelFile != "" {
		if p.Start, err = LoadModel(p.ModelFile); err != nil {
			return err
		}
	}
	if err := cmp.Or(p.Validate(), guard.CheckStream(w)); err != nil || p.SaveFile == "" {
		return err
	}
	if p.SaveFile == "-" {
		return option.Invalid("save", "the model cannot be saved to standard output, which carries the audio")
	}
	guard.AddStream(w)
	p.modelOutput, err = output.OpenFile(p.SaveFile, p.Force, guard)
	return err
}

func (p *pipe) run(ctx context.Context, w io.Writer, r *bufio.Reader) error {
	if magic, _ := r.Peek(4); p.Format.Raw != "" && string(magic) == "RIFF" {
		return errors.New("the input is WAV, not raw samples")
	}
	decoder, err := audio.NewDecoder(r, p.Format)
	if err != nil {
		return fmt.Errorf("the input: %w", err)
	}
	s, err := NewStream(decoder.Channels, decoder.Rate, p.StreamOptions)
	if err != nil {
		return err
	}
	encoder, err := audio.NewEncoder(w, decoder.Stream)
	if err != nil {
		return err
	}
	var written, lastWatched int64
	block := series.NewBlock(decoder.Channels, int(min(max(decoder.Rate/100, 1), 8192)))
	err = online.ProcessStream(ctx, s.tracker, block, decoder.Read, func(out series.Block) error {
		written += int64(out.Cols)
		if p.Watch != nil && float64(written-lastWatched) >= decoder.Rate {
			lastWatched = written
			p.Watch(s.Health(), float64(written)/decoder.Rate)
		}
		p.recordState(s, written, encoder, decoder) // before a write that may never return
		return encoder.Write(out)
	})
	p.recordState(s, written, encoder, decoder)
	if err != nil {
		return err
	}
	return encoder.Close()
}

// recordState stores what finish needs.
func (p *pipe) recordState(s *Stream, written int64, e *audio.Encoder, d *audio.Decoder) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stream, p.writtenSamples, p.clippedSamples, p.truncated = s, written, e.Clipped, d.Truncated
}

// finish saves the model, and describes the stream.
func (p *pipe) finish() (*Piped, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	piped := new(Piped)
	if p.clippedSamples > 0 {
		piped.Warnings = append(piped.Warnings, fmt.Sprintf("%d output samples were clipped; lower the input's level, or use f32le", p.clippedSamples))
	}
	if p.truncated {
		piped.Warnings = append(piped.Warnings, "the input ended within a sample, or before the length in its header")
	}
	if p.stream == nil {
		return piped, nil
	}
	piped.Health = p.stream.Health()
	piped.Frames = p.writtenSamples
	if p.modelOutput == nil {
		return piped, nil
	}
	model, err := p.stream.Model()
	if err != nil {
		return piped, err
	}
	stored, err := model.MarshalJSON()
	if err != nil {
		return piped, err
	}
	err = p.modelOutput.Commit(output.NewBytesWriteFunc(append(stored, '\n')))
	if err == nil {
		piped.Saved = p.SaveFile
	}
	return piped, err
}

// isClosedPipe reports whether err means that the reader of the output has closed it.
func isClosedPipe(err error) bool {
	const brokenPipe, noData = syscall.Errno(109), syscall.Errno(232) // on Windows
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, io.ErrClosedPipe) ||
		runtime.GOOS == "windows" && (errors.Is(err, brokenPipe) || errors.Is(err, noData))
}
