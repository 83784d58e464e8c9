package clean_test

import (
	"cmp"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/internal/job/jobtest"
	. "github.com/bss/bss/internal/scenariotest"
)

// Each example runs if the interpreter in $PYTHON, or else python3, has its packages.
func TestPythonExamplesInDocsMatchCleanFile(t *testing.T) {
	SkipIfShort(t)
	examples := regexp.MustCompile("(?s)```python\n(.*?)```").FindAllStringSubmatch(string(formattest.ReadFile(t, "../../../docs/labs.md")), -1)
	t.Chdir(t.TempDir())
	s, _ := jobtest.MixSensors(10, 20, 30, 40)
	stored, _ := formattest.WriteToBytes(t, s, audio.WriteOptions{})
	jobtest.WriteFile(t, "eeg.npy", string(stored))
	read, python := audio.Options{Rate: s.Rate}, cmp.Or(os.Getenv("PYTHON"), "python3")
	_, err := bss.SeparateFiles(t.Context(), []string{"eeg.npy"}, "out", bss.FileOptions{Read: read, Format: audio.EEGLAB})
	formattest.Must(t, err)
	_, err = bss.CleanFile(t.Context(), "eeg.npy", "expected.npy", bss.CleanOptions{Read: read, Remove: bss.Removal{Sources: []int{1}, Model: "out"}})
	formattest.Must(t, err)
	for i, c := range []struct{ module, got string }{{"mne", "1e6 * cleaned.T"}, {"numpy", "cleaned"}} {
		t.Run(c.module, func(t *testing.T) {
			if err := exec.CommandContext(t.Context(), python, "-c", "import "+c.module).Run(); err != nil {
				t.Skipf("%s has no %s", python, c.module)
			}
			check := "import numpy\nerror = (" + c.got + " - numpy.load('expected.npy')).std(0).max()\nassert error < 1e-3, error\n"
			if out, err := exec.CommandContext(t.Context(), python, "-W", "error::RuntimeWarning", "-c", examples[i][1]+check).CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
}
