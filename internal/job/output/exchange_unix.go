//go:build linux || darwin

package output

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// canExchange reports whether the directory at path is writable and is not a mount point.
func canExchange(path string) bool {
	var stat, parentStat unix.Stat_t
	if unix.Access(path, unix.W_OK) != nil || unix.Stat(path, &stat) != nil || unix.Stat(filepath.Dir(path), &parentStat) != nil || stat.Dev != parentStat.Dev {
		return false
	}
	// A bind mount has the same device number. A rename across it fails with EXDEV before the name is looked up.
	const nonexistentName = ".bss.partial"
	return !errors.Is(unix.Rename(filepath.Join(path, nonexistentName), filepath.Join(path, "..", nonexistentName)), unix.EXDEV)
}

// copyOwnership gives the directory dst the owner, group and mode of src.
func copyOwnership(dst, src string) error {
	var stat unix.Stat_t
	if err := unix.Stat(src, &stat); err != nil {
		return err
	}
	return cmp.Or(os.Chown(dst, int(stat.Uid), int(stat.Gid)), unix.Chmod(dst, uint32(stat.Mode)&0o7777)) //nolint:unconvert // its type differs between systems
}
