// Package spool gives random access to data that can only be produced sequentially. It keeps a
// bounded amount in memory and spills the remainder to a temporary file.
package spool

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
)

// All open spools together keep at most maxPages pages in memory.
const pageSize, maxPages = 1 << 18, 128

var pagesInUse atomic.Int64

// Bytes is an append-only buffer with random read access. Its zero value is empty.
type Bytes struct {
	pages [][]byte
	file  *os.File
	size  int64
}

// Size is the number of bytes written.
func (s *Bytes) Size() int64 { return s.size }

// Write implements io.Writer.
func (s *Bytes) Write(p []byte) (int, error) {
	n := len(p)
	for len(p) > 0 && s.file == nil && (s.size < s.memorySize() || s.addPage()) {
		copied := copy(s.pages[len(s.pages)-1][s.size%pageSize:], p)
		p, s.size = p[copied:], s.size+int64(copied)
	}
	if len(p) == 0 {
		return n, nil
	}
	if err := s.spillToFile(p); err != nil {
		return n - len(p), fmt.Errorf("cannot write a temporary file (TMPDIR sets its directory): %w", err)
	}
	return n, nil
}

func (s *Bytes) memorySize() int64 { return int64(len(s.pages)) * pageSize }

func (s *Bytes) addPage() bool {
	if pagesInUse.Add(1) > maxPages {
		pagesInUse.Add(-1)
		return false
	}
	s.pages = append(s.pages, make([]byte, pageSize))
	return true
}

func (s *Bytes) spillToFile(p []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "bss-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // so that a killed process leaves no file; on Windows, Close removes it
	}
	n, err := s.file.Write(p)
	s.size += int64(n)
	return err
}

// ReadAt implements io.ReaderAt.
func (s *Bytes) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) && offset < min(s.size, s.memorySize()) {
		page := s.pages[offset/pageSize][offset%pageSize:]
		copied := copy(p[n:], page[:min(int64(len(page)), s.size-offset)])
		n, offset = n+copied, offset+int64(copied)
	}
	if n == len(p) {
		return n, nil
	}
	if s.file == nil {
		return n, io.EOF
	}
	fileByteCount, err := s.file.ReadAt(p[n:], offset-s.memorySize())
	return n + fileByteCount, err
}

// Close frees the memory, and removes the file.
func (s *Bytes) Close() error {
	pagesInUse.Add(-int64(len(s.pages)))
	s.pages = nil
	if s.file == nil {
		return nil
	}
	err := s.file.Close()
	_ = os.Remove(s.file.Name()) // already removed, except on Windows
	return err
}
