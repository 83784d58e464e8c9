package format

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/bss/bss/internal/spool"
)

// Open gives random access to the bytes at path, where "-" is standard input. wrapError
// becomes File.WrapError; it is not applied to the error that Open returns.
func Open(ctx context.Context, path string, wrapError func(error) error) (*File, error) {
	f := &File{Path: path, WrapError: wrapError}
	err := f.openSource(ctx)
	if err == nil {
		err = f.readHead()
	}
	if err != nil {
		_ = f.Close() // the first error is the one to report
		return nil, err
	}
	return f, nil
}

func (f *File) openSource(ctx context.Context) error {
	if f.Path == "-" {
		return f.spoolSource(ctx, os.Stdin)
	}
	file, err := os.Open(f.Path)
	if err != nil {
		return err
	}
	f.closers = append(f.closers, file)
	stat, err := file.Stat()
	switch {
	case err != nil:
		return err
	case stat.IsDir():
		return errors.New("is a directory, not a file")
	case !stat.Mode().IsRegular():
		return f.spoolSource(ctx, file)
	}
	f.Source = io.NewSectionReader(file, 0, stat.Size())
	return nil
}

// spoolSource copies a pipe into a spool until EOF. A blocking read cannot be interrupted,
// so on cancellation the copying goroutine is abandoned.
func (f *File) spoolSource(ctx context.Context, r io.Reader) error {
	buffer, done := new(spool.Bytes), make(chan error, 1)
	go func() { done <- CopyContext(ctx, buffer, r) }()
	select {
	case <-ctx.Done():
		go func() {
			_ = errors.Join(<-done, buffer.Close()) // the caller has already returned
		}()
		return ctx.Err()
	case err := <-done:
		f.Source, f.closers = io.NewSectionReader(buffer, 0, buffer.Size()), append(f.closers, buffer)
		return err
	}
}

func (f *File) readHead() error {
	if f.Source.Size() == 0 {
		return errors.New("the file is empty")
	}
	f.Head = make([]byte, min(f.Source.Size(), headBytes))
	return ReadFull(f.Source, f.Head, 0)
}

// SectionFrom returns the bytes from offset to the end of the file.
func (f *File) SectionFrom(offset int64) *io.SectionReader {
	return io.NewSectionReader(f.Source, offset, max(0, f.Source.Size()-offset))
}

// Extent is a byte range of a file.
type Extent struct{ Start, Size int64 }

// Section returns the bytes in the range e.
func (f *File) Section(e Extent) *io.SectionReader {
	return io.NewSectionReader(f.Source, e.Start, e.Size)
}

// ReadFull fills dst from an offset that was within the file when it was opened.
func ReadFull(r io.ReaderAt, dst []byte, offset int64) error {
	n, err := r.ReadAt(dst, offset)
	if n == len(dst) {
		return nil
	}
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("the file is truncated: unexpected end of file at byte %d", offset+int64(n))
	}
	return err
}

// CopyContext is io.Copy that stops when ctx is done.
func CopyContext(ctx context.Context, w io.Writer, r io.Reader) error {
	for ctx.Err() == nil {
		if _, err := io.CopyN(w, r, 1<<22); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}
