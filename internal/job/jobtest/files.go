// Package jobtest provides input files and mixtures to tests that run a whole job. It imports the
// root package, so only external test packages can use it.
package jobtest

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/series"
)

// WriteSignal writes s to path, in the format of its extension, and returns path.
func WriteSignal(t testing.TB, s series.Reader, path string) string {
	t.Helper()
	format, err := audio.FormatOf(path)
	var file bytes.Buffer
	if err == nil {
		_, err = audio.Write(t.Context(), &file, s, audio.WriteOptions{Format: format})
	}
	if err == nil {
		err = os.WriteFile(path, file.Bytes(), 0o666)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// WriteTempSignal writes r to a file of the given name in a temporary directory, and returns its path.
func WriteTempSignal(t testing.TB, name string, r series.Reader) string {
	t.Helper()
	return WriteSignal(t, r, filepath.Join(t.TempDir(), name))
}

// ReadSignal reads the file at path into memory.
func ReadSignal(t *testing.T, path string) series.Signal {
	t.Helper()
	in, err := audio.Open(t.Context(), path, audio.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = in.Close() }()
	signal, err := series.Load(t.Context(), in)
	if err != nil {
		t.Fatal(err)
	}
	return signal
}

// WriteFile writes content to path, and creates its parent directories.
func WriteFile(t *testing.T, path, content string) {
	t.Helper()
	formattest.Must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666)))
}

// WriteBrainVision writes the header, data and marker files of a recording with the channels A, B and C.
func WriteBrainVision(t *testing.T, stem string, seed uint64) {
	base := filepath.Base(stem)
	WriteFile(t, stem+".vhdr", fmt.Sprintf("Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nDataFile=%s.eeg\nMarkerFile=%[1]s.vmrk\n"+
		"DataFormat=BINARY\nNumberOfChannels=3\nSamplingInterval=10000\n[Binary Infos]\nBinaryFormat=IEEE_FLOAT_32\n[Channel Infos]\nCh1=A\nCh2=B\nCh3=C\n", base))
	WriteFile(t, stem+".eeg", string(formattest.PackFields(formattest.LE, formattest.GenerateNoise(seed, 1, 3*1024, 1).Row(0))))
	WriteFile(t, stem+".vmrk", "[Common Infos]\nDataFile="+base+".eeg\n")
}

// ListFiles returns the relative paths of the files under dir, except batch state.
func ListFiles(t *testing.T, dir string) (names []string) {
	formattest.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(path, ".bss-batch") {
			names = append(names, path)
		}
		return err
	}))
	return names
}
