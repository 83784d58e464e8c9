package output

import (
	"os"
	"path/filepath"
	"time"
)

// FindEdited returns the path of an output in dir that was modified both after since and after
// the last run finished writing there, or "" if there is none.
func FindEdited(dir string, partition *Partition, since time.Time) string {
	for _, name := range []string{ManifestFile, partition.ResolveName(ResultFile)} { // a run writes these last
		if stat, err := os.Stat(filepath.Join(dir, name)); err == nil && stat.ModTime().After(since) {
			since = stat.ModTime()
		}
	}
	for _, name := range partition.ListOutputs(dir) {
		if stat, err := os.Stat(filepath.Join(dir, name)); err == nil && stat.ModTime().After(since) {
			return filepath.Join(dir, name)
		}
	}
	return ""
}
