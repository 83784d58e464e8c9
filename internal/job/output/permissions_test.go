package output

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func TestReplacedFilesKeepTheirPermissions(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	for _, mode := range []os.FileMode{0o600, 0o666} {
		directory := t.TempDir()
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		paths := []string{filepath.Join(directory, "a"), filepath.Join(directory, "b")}
		for _, path := range paths {
			check(os.WriteFile(path, nil, mode))
			check(os.Chmod(path, mode))
		}
		file, err := OpenFile(paths[0], true, NewInputGuard())
		check(err)
		check(file.Commit(NewBytesWriteFunc([]byte("new"))))
		out, err := OpenDir(directory, NewInputGuard(), Options{Overwrite: OverwriteAll})
		check(err)
		check(out.Write("b", []byte("new")))
		check(out.Commit())
		for _, path := range paths {
			stat, err := os.Stat(path)
			if check(err); stat.Mode().Perm() != mode || stat.Size() != 3 {
				t.Errorf("%s has mode %o and %d bytes, expected %o and 3", path, stat.Mode().Perm(), stat.Size(), mode)
			}
		}
	}
}
