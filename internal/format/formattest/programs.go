package formattest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// RunProgram returns the standard output of an external program. It skips the test if the program is
// not installed, and fails it if the program fails or writes to standard error.
func RunProgram(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("%s is not installed", program)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("%s %q: %v: %s", program, args, err, &stderr)
	}
	return out
}

// WriteTempFile writes data to a temporary file called name, and returns its path.
func WriteTempFile(t *testing.T, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Must(t, os.WriteFile(path, data, 0o600))
	return path
}
