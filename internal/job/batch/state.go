package batch

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/option"
)

const (
	stateDirectory = ".bss-batch"
	stateVersion   = 1
	// pendingInfix follows the path of a record in that of a pending record, whose outputs are being committed.
	pendingInfix = ".pending-"
)

// State is the persistent state of a batch in the output directory Dir, with a Row for each
// file. Every file has a separate record, so concurrent runs on different files do not conflict.
type State[Row any] struct {
	Dir string
	// Settings is the JSON encoding of everything that determines the outputs, other than the input.
	Settings json.RawMessage
	// Inputs are the other files that processing reads.
	Inputs []string
	// Force processes every file again, and overwrites conflicting outputs.
	Force bool

	isOverride bool
	staging    *output.SharedStaging // may be nil
}

// record marks a file as processed. Earlier releases left an empty or truncated record if they were killed.
type record[Row any] struct {
	Version int         `json:"format_version"`
	Source  string      `json:"source"`
	Input   fingerprint `json:"input"`
	// Sidecars are the other files of the recording, keyed by path relative to its directory.
	Sidecars map[string]fingerprint `json:"companions,omitempty"`
	Settings json.RawMessage        `json:"settings"`
	Outputs  map[string]fingerprint `json:"outputs"`
	Row      Row                    `json:"row"`
	// IsOverride is whether the user made the outputs with other settings, for this file alone.
	IsOverride bool `json:"override,omitempty"`
}

// ProcessFunc writes the outputs for one file to out, which the batch then commits.
type ProcessFunc[Row any] func(out *output.Dir) (Row, error)

// PlanFiles returns the files, found in paths, that belong to shard shardNumber, or all if shardCount is zero.
// It creates the output directory, which later file discovery skips.
func (s State[Row]) PlanFiles(files []File, paths []string, shardNumber, shardCount int) ([]File, error) {
	if !slices.ContainsFunc(files, func(f File) bool { return f.Kind < Sidecar }) {
		return nil, NewNoRecordingsError(paths)
	}
	if err := os.MkdirAll(filepath.Join(s.Dir, stateDirectory), 0o777); err != nil {
		return nil, err
	}
	_, err := os.Stat(filepath.Join(s.Dir, strings.ToUpper(stateDirectory)))
	AssignUniqueNames(files, err == nil)
	if shardCount > 0 {
		files = SelectShard(files, shardNumber, shardCount)
	}
	return files, nil
}

// NewNoRecordingsError returns the error for paths that contain no recordings.
func NewNoRecordingsError(paths []string) error {
	return fmt.Errorf("found no recordings in %s", strings.Join(paths, ", "))
}

// ProcessFile calls process for file, unless its outputs are up to date. Other runs may process the same file concurrently.
func (s State[Row]) ProcessFile(ctx context.Context, file File, process ProcessFunc[Row]) (row Row, reused bool, err error) {
	guard := output.NewInputGuard(append([]string{file.Path}, s.Inputs...)...)
	current := record[Row]{Version: stateVersion, Source: file.absolutePath, Settings: s.Settings, IsOverride: s.isOverride}
	if current.Input, err = computeFingerprint(ctx, file.Path); err != nil {
		return row, false, err
	}
	recordPath, directory := s.formatRecordPath(file.Name), filepath.Join(s.Dir, filepath.FromSlash(file.OutputDirectory()))
	var pendingPaths []string
	if !s.Force {
		var previous record[Row]
		if previous, pendingPaths, reused, err = checkRecord(ctx, file, recordPath, directory, current); reused || err != nil {
			return previous.Row, reused, err
		}
	}
	if err := s.processAndCommit(ctx, &current, file, directory, guard, process); err != nil {
		return row, false, err
	}
	for _, path := range pendingPaths {
		_ = os.Remove(path) // a stale one only describes outputs that no longer exist
	}
	return current.Row, false, nil
}

func (s State[Row]) formatRecordPath(fileName string) string {
	nameHash := sha256.Sum256([]byte(fileName))
	return filepath.Join(s.Dir, stateDirectory, fmt.Sprintf("%x.json", nameHash[:16]))
}

// checkRecord reads the record at recordPath, and reports whether directory is up to date. It returns an error if directory
// has files that the batch may not replace. pendingPaths are the pending records that it had to consult.
func checkRecord[Row any](ctx context.Context, file File, recordPath, directory string, current record[Row]) (previous record[Row], pendingPaths []string, upToDate bool, err error) {
	stored, err := os.ReadFile(recordPath)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return previous, nil, false, err
	}
	isComplete := json.Unmarshal(stored, &previous) == nil
	switch {
	case previous.Version > stateVersion:
		return previous, nil, false, option.Needed("force", "its record has format version %d, and this bss reads up to %d: upgrade bss", previous.Version, stateVersion)
	case stored != nil && !isComplete:
		return previous, nil, false, checkUnrecorded(recordPath, directory, file.Partition)
	}
	current.Sidecars = computeSidecarFingerprints(ctx, file, slices.Collect(maps.Keys(previous.Sidecars)))
	if upToDate, err = isUpToDate(ctx, directory, file.Partition, previous, current, nil); err == nil {
		return previous, nil, upToDate, nil
	}
	// A concurrent or killed run explains the difference if it has a pending record, or has replaced the record since.
	pendingPaths, pendingOutputs := readPendingRecords(recordPath)
	if len(pendingPaths) > 0 {
		if _, err = isUpToDate(ctx, directory, file.Partition, previous, current, pendingOutputs); err == nil {
			return previous, pendingPaths, false, nil
		}
	}
	if reread, _ := os.ReadFile(recordPath); ctx.Err() == nil && !bytes.Equal(reread, stored) {
		return checkRecord(ctx, file, recordPath, directory, current)
	}
	return previous, nil, false, err
}

// checkUnrecorded returns an error if an output was edited after its record was truncated. Only modification times can tell.
func checkUnrecorded(recordPath, directory string, partition *output.Partition) error {
	stat, err := os.Stat(recordPath)
	if err != nil {
		return err
	}
	if path := output.FindEdited(directory, partition, stat.ModTime()); path != "" {
		return newEditedError(path)
	}
	return nil
}

func newEditedError(path string) error {
	return option.Needed("force", "%s was changed after the batch wrote it, and has to be moved away", path)
}

// readPendingRecords returns the pending records for recordPath, and the fingerprints that they give each output.
// It skips an unreadable one: its run has not begun to commit, or has finished.
func readPendingRecords(recordPath string) (paths []string, outputs map[string][]fingerprint) {
	outputs = map[string][]fingerprint{}
	entries, _ := os.ReadDir(filepath.Dir(recordPath)) // without them, the caller reports the outputs as foreign
	for _, entry := range entries {
		path := filepath.Join(filepath.Dir(recordPath), entry.Name())
		if !strings.HasPrefix(path, recordPath+pendingInfix) {
			continue
		}
		var pending record[json.RawMessage]
		if stored, err := os.ReadFile(path); err == nil && json.Unmarshal(stored, &pending) == nil {
			paths = append(paths, path)
			for name, expected := range pending.Outputs {
				outputs[name] = append(outputs[name], expected)
			}
		}
	}
	return paths, outputs
}

// processAndCommit calls process, fills in r, and commits the outputs and r. Wherever it is killed,
// every output is described by the previous record or by a pending one.
func (s State[Row]) processAndCommit(ctx context.Context, r *record[Row], file File, directory string, guard *output.InputGuard, process ProcessFunc[Row]) error {
	out, err := output.OpenDir(directory, guard, output.Options{Overwrite: max(output.OverwritePrevious, output.ChooseOverwritePolicy(s.Force)), Partition: file.Partition, Staging: s.staging})
	if err != nil {
		return err
	}
	defer out.Discard()
	if r.Row, err = process(out); err != nil {
		return err
	}
	var sidecarPaths []string
	for _, path := range guard.Paths() {
		if path != file.Path && !slices.Contains(s.Inputs, path) {
			sidecarPaths = append(sidecarPaths, file.makeRelative(path))
		}
	}
	r.Sidecars, r.Outputs = computeSidecarFingerprints(ctx, file, sidecarPaths), map[string]fingerprint{}
	for name, path := range out.StagedFiles {
		if r.Outputs[name], err = computeFingerprint(ctx, path); err != nil {
			return err
		}
	}
	encoded, err := json.Marshal(r)
	if err != nil {
		return err
	}
	recordPath := s.formatRecordPath(file.Name)
	pendingPath := recordPath + pendingInfix + rand.Text()
	if err := os.WriteFile(pendingPath, append(encoded, '\n'), 0o666); err != nil {
		return err
	}
	if err := out.Commit(); err != nil {
		return err
	}
	if err := os.Rename(pendingPath, recordPath); !errors.Is(err, os.ErrNotExist) { // a concurrent run may have superseded it
		return err
	}
	return nil
}

// isUpToDate reports whether directory contains what processing would produce now. It returns an error if directory
// contains outputs that match neither the previous record nor pendingOutputs, which the batch may not overwrite.
func isUpToDate[Row any](ctx context.Context, directory string, partition *output.Partition, previous, current record[Row], pendingOutputs map[string][]fingerprint) (bool, error) {
	names := slices.Concat(partition.ListOutputs(directory), slices.Collect(maps.Keys(previous.Outputs)))
	slices.Sort(names)
	intactCount := 0
	for _, name := range slices.Compact(names) {
		path := filepath.Join(directory, name)
		expected, isRecorded := previous.Outputs[name]
		if !isRecorded && pendingOutputs[name] == nil {
			return false, option.Needed("force", "%s was not written by this batch", path)
		}
		switch actual, err := computeFingerprint(ctx, path); {
		case errors.Is(err, os.ErrNotExist):
		case err != nil:
			return false, err
		case actual == expected:
			intactCount++
		case actual.Size > 0 && !slices.Contains(pendingOutputs[name], actual): // a power failure can leave empty files
			return false, newEditedError(path)
		}
	}
	isSameInput := previous.Input == current.Input && maps.Equal(previous.Sidecars, current.Sidecars)
	if intactCount > 0 && !isSameInput && areDistinctFiles(previous.Source, current.Source) {
		return false, option.Needed("force", "%s holds the outputs for %s, so this file needs another output directory", directory, previous.Source)
	}
	return intactCount > 0 && intactCount == len(previous.Outputs) && isSameInput && (previous.IsOverride || equalJSON(previous.Settings, current.Settings)), nil
}

func areDistinctFiles(a, b string) bool {
	first, err1 := os.Stat(a)
	second, err2 := os.Stat(b)
	return err1 == nil && err2 == nil && !os.SameFile(first, second)
}

// equalJSON reports whether a and b are equal, ignoring whitespace and key order.
func equalJSON(a, b []byte) bool {
	decode := func(text []byte) (value any) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()        // a 64-bit seed may not fit a float64
		_ = decoder.Decode(&value) // invalid JSON decodes as nil, like absent settings
		return value
	}
	return reflect.DeepEqual(decode(a), decode(b))
}
