package output

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/gofrs/flock"
)

// A stagingDir is a hidden directory in which one output is built. Its owner holds a file lock that is
// released when the process exits, so a staging directory that can be locked was left by a killed run.
type stagingDir struct {
	path string
	lock *flock.Flock // nil after remove
	// slot, if not empty, names the output's entry in a directory whose lock a [SharedStaging] holds.
	slot string
}

// SharedStaging is one staging directory for the new subdirectories of a directory. Creating, locking and
// removing one for each would be a large part of the time for a small output.
type SharedStaging struct {
	staging   *stagingDir
	slotCount atomic.Int64
}

// OpenSharedStaging returns nil if parent allows no staging directory. Each output then reports the cause.
func OpenSharedStaging(parent string) *SharedStaging {
	s, err := newStagingDir(filepath.Clean(parent), "bss-batch")
	if err != nil {
		return nil
	}
	if os.Mkdir(s.contentPath(), 0o777) != nil {
		s.remove()
		return nil
	}
	return &SharedStaging{staging: s}
}

// newSlot returns a staging directory for an output in parent, or nil if s is nil or for another directory.
func (s *SharedStaging) newSlot(parent string) *stagingDir {
	if s == nil || filepath.Dir(s.staging.path) != parent {
		return nil
	}
	return &stagingDir{path: s.staging.path, slot: strconv.FormatInt(s.slotCount.Add(1), 10)}
}

// Close deletes the staging directory. It is a no-op if s is nil.
func (s *SharedStaging) Close() {
	if s != nil {
		s.staging.remove()
	}
}

var errLocked = errors.New("in use by another run")

// formatStagingPath numbers the staging directories of one output, since concurrent runs each need one.
func formatStagingPath(parent, name string, index int) string {
	const maxNameBytes = 200
	return filepath.Join(parent, fmt.Sprintf(".%s.partial%d", strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], ""), index))
}

// newStagingDir creates and locks a staging directory in parent for the output called name.
func newStagingDir(parent, name string) (*stagingDir, error) {
	if err := os.MkdirAll(parent, 0o777); err != nil {
		return nil, err
	}
	const maxConcurrentRuns = 1000
	for i := range maxConcurrentRuns {
		path := formatStagingPath(parent, name, i)
		err := os.Mkdir(path, 0o777)
		if err != nil && !errors.Is(err, os.ErrExist) {
			return nil, fmt.Errorf("cannot write in %s: %w", parent, errors.Unwrap(err))
		}
		isNew := err == nil
		s, err := lockStagingDir(path, isNew)
		if err == nil {
			removeStaleStaging(parent, name, i+1)
			return s, nil
		}
		if isNew && !errors.Is(err, errLocked) && !errors.Is(err, os.ErrNotExist) {
			_ = os.Remove(path) // empty, and unusable without its lock
			return nil, fmt.Errorf("cannot write in %s: %w", parent, errors.Unwrap(err))
		}
	}
	return nil, fmt.Errorf("%s is %w", filepath.Join(parent, name), errLocked)
}

// removeStaleStaging removes the staging directories that killed runs left for an output, starting at firstIndex.
func removeStaleStaging(parent, name string, firstIndex int) {
	for i := firstIndex; ; i++ {
		path := formatStagingPath(parent, name, i)
		if _, err := os.Lstat(path); err != nil {
			return
		}
		if s, err := lockStagingDir(path, false); err == nil {
			s.remove()
		}
	}
}

// lockStagingDir locks and empties the staging directory at path. On a file system without
// locks, it succeeds only for the run that has just created the directory (isNew).
func lockStagingDir(path string, isNew bool) (*stagingDir, error) {
	if stat, err := os.Lstat(path); err != nil || !stat.IsDir() {
		return nil, errLocked
	}
	s := &stagingDir{path: path, lock: flock.New(filepath.Join(path, "lock"))}
	locked, err := s.lock.TryLock()
	if _, cannotOpen := errors.AsType[*os.PathError](err); cannotOpen {
		return nil, err
	}
	owned := locked && s.isLockCurrent() || err != nil && isNew
	if !owned || !isNew && os.RemoveAll(s.contentPath()) != nil {
		_ = s.lock.Close() // nothing was written under the lock
		return nil, errLocked
	}
	return s, nil
}

// isLockCurrent returns false if the previous owner unlinked the lock file after this process opened it.
func (s *stagingDir) isLockCurrent() bool {
	heldStat, err1 := s.lock.Stat()
	pathStat, err2 := os.Stat(s.lock.Path())
	return err1 == nil && err2 == nil && os.SameFile(heldStat, pathStat)
}

// contentPath returns the path of the file or directory being built.
func (s *stagingDir) contentPath() string { return filepath.Join(s.path, "new", s.slot) }

// remove deletes the staging directory. It ignores errors: any remainder is hidden, and the next run removes it.
func (s *stagingDir) remove() {
	if s == nil || s.lock == nil && s.slot == "" {
		return
	}
	if _ = os.RemoveAll(s.contentPath()); s.slot != "" {
		return
	}
	lockPath := filepath.Join(s.path, "lock")
	err := os.Remove(lockPath)
	_ = s.lock.Close()
	if err != nil { // Windows cannot remove an open file
		_ = os.Remove(lockPath)
	}
	_ = os.Remove(s.path)
	s.lock = nil
}

// createStagedFile creates a file at stagedPath whose errors report finalPath. It gets the permissions
// of any file that it is to replace.
func createStagedFile(stagedPath, finalPath string) (*os.File, error) {
	mode := os.FileMode(0o666)
	replaced, statErr := os.Stat(finalPath)
	if statErr == nil {
		mode = replaced.Mode().Perm()
	}
	for {
		fd, err := syscall.Open(stagedPath, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL|syscall.O_CLOEXEC, uint32(mode))
		if err == nil {
			file := os.NewFile(uintptr(fd), finalPath)
			if statErr == nil {
				_ = file.Chmod(mode) // restores what the umask removed; a file system without permissions has none to keep
			}
			return file, nil
		} else if !errors.Is(err, syscall.EINTR) {
			return nil, &os.PathError{Op: "create", Path: finalPath, Err: err}
		}
	}
}
