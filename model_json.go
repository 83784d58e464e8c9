package bss

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/pipeline"
	"github.com/bss/bss/series"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	modelVersion  = 3 // the format version that is written
	maxModelBytes = 256 << 20
	// maxModelValues exceeds the element count of the largest valid matrices. It bounds memory, as a
	// value may take two bytes in the file and dozens once it is read.
	maxModelValues = 2*series.MaxChannels*series.MaxChannels + 1<<16
)

// storedModel is the layout of model.json.
type storedModel struct {
	Version int `json:"format_version"`
	*modelFields
	pipeline.Parameters
	UnmixingRows [][]float64 `json:"unmixing,omitempty"`
	PatternRows  [][]float64 `json:"patterns,omitempty"`
}

type modelFields Model // without its methods

// MarshalJSON implements json.Marshaler.
func (m Model) MarshalJSON() ([]byte, error) {
	stored := storedModel{Version: modelVersion, modelFields: (*modelFields)(&m), Parameters: m.parameters()}
	if m.Unmixing != nil && m.Patterns != nil {
		stored.UnmixingRows, stored.PatternRows = dense.ToRows(m.Unmixing), dense.ToRows(m.Patterns)
	}
	return json.Marshal(stored)
}

// UnmarshalJSON implements json.Unmarshaler. It rejects a model that cannot be applied.
func (m *Model) UnmarshalJSON(data []byte) error {
	if bytes.Count(data, []byte(",")) > maxModelValues {
		return fmt.Errorf("it holds more values than a model of %d channels", series.MaxChannels)
	}
	*m = Model{}
	stored := storedModel{modelFields: (*modelFields)(m)}
	switch err := json.Unmarshal(data, &stored); {
	case stored.Version > modelVersion:
		return fmt.Errorf("the model has format version %d, and this bss reads up to %d: upgrade bss", stored.Version, modelVersion)
	case stored.Version < 1 && bytes.Contains(data, []byte(`"format_version"`)):
		return errors.New("its format_version is not a positive integer")
	case stored.Version < 1:
		return errors.New("it has no format_version, so it is not a model.json")
	case err != nil:
		return err
	case bytes.Contains(data, []byte("null")) && containsNull(data): // which would be read as zero
		return errors.New("it holds null where a value belongs")
	}
	m.Unmixing, m.Patterns = dense.FromRows(stored.UnmixingRows), dense.FromRows(stored.PatternRows)
	m.setParameters(stored.Parameters)
	_, err := m.buildSeparator()
	return err
}

func containsNull(data []byte) bool {
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		if token, err := decoder.Token(); token == nil {
			return err == nil
		}
	}
}

// LoadModel reads a model.json, or the one in a directory that [SeparateFiles] wrote.
func LoadModel(path string) (*Model, error) {
	path = resolveModelPath(path)
	if stat, err := os.Stat(path); err == nil && stat.Size() > maxModelBytes {
		return nil, fmt.Errorf("%s: a model is at most %d MiB", path, maxModelBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	m := new(Model)
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		err = json.Unmarshal(data, m)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: cannot read the model: %w", path, err)
	}
	return m, nil
}

// resolveModelPath returns the model.json in path if that is a directory, and otherwise path.
func resolveModelPath(path string) string {
	if stat, err := os.Stat(path); err == nil && stat.IsDir() {
		return filepath.Join(path, output.ModelFile)
	}
	return path
}
