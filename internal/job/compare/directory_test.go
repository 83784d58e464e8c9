package compare_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/job/jobtest"
	"github.com/bss/bss/nlpca"
)

func TestCompareOverADirectoryPairsTheRecordings(t *testing.T) {
	study, references := t.TempDir(), t.TempDir()
	o := bss.CompareFileOptions{Algorithms: []nlpca.Algorithm{nlpca.Newton}, Nonlinearities: []string{"cube", "skew"}, Trials: 1}
	var sirs, deficits []float64
	for k, family := range []string{"uniform", "uniform", "uniform", "exponential"} {
		mixture, sources := generateMixture(t, 3000+1000*k, family, family, family)
		name := fmt.Sprintf("%d.npy", k)
		jobtest.WriteSignal(t, mixture, filepath.Join(study, name))
		jobtest.WriteSignal(t, sources, filepath.Join(references, name))
		single := mustCompare(t, mixture, sources, o.CompareOptions)
		sirs, deficits = append(sirs, float64(findRow(single, "cube").SIR)), append(deficits, float64(findRow(single, "cube").SIR-findRow(single, "skew").SIR))
		jobtest.WriteSignal(t, mixture, filepath.Join(study, "unpaired.npy"))
	}
	jobtest.WriteFile(t, filepath.Join(study, "corrupt.wav"), "RIFF")
	jobtest.WriteFile(t, filepath.Join(study, "notes.md"), "not a recording")
	o.References = []string{references}
	out := filepath.Join(study, "ranking")
	c, err := bss.CompareFiles(t.Context(), []string{study}, out, o)
	if err != nil {
		t.Fatal(err)
	}
	const criticalValue = 3.182 // of Student's t with 3 degrees of freedom
	cube, skew := c.Rows[0], c.Rows[1]
	for name, pair := range map[string][2]float64{
		"SIR": {float64(cube.SIR), stat.Mean(sirs, nil)}, "margin": {float64(cube.High - cube.SIR), criticalValue * stat.StdDev(sirs, nil) / 2},
		"deficit": {float64(skew.Deficit), stat.Mean(deficits, nil)}, "deficit margin": {float64(skew.DeficitMargin), criticalValue * stat.StdDev(deficits, nil) / 2},
	} {
		if !(math.Abs(pair[0]-pair[1]) < 0.05) {
			t.Errorf("got the %s %.2f dB, expected %.2f", name, pair[0], pair[1])
		}
	}
	var winners []string
	for _, file := range c.Files {
		winners = append(winners, file.Winner)
	}
	if !slices.Equal(winners, []string{"newton/cube", "newton/cube", "newton/cube", "newton/skew", "", ""}) || c.Files[4].Error == "" || !strings.Contains(c.Files[5].Error, "no reference") {
		t.Errorf("got %+v", c.Files)
	}
	if !strings.Contains(c.Advice, "On 3 of 4 recordings") || !strings.Contains(c.Warnings[0], "omits 2 of 6") {
		t.Errorf("got the advice %q and the warnings %q", c.Advice, c.Warnings)
	}
	if table, err := os.ReadFile(filepath.Join(out, "files.csv")); err != nil || !strings.Contains(string(table), "3.npy,newton/skew,") {
		t.Errorf("got %q, %v", table, err)
	}
	o.References = []string{t.TempDir()}
	if _, err := bss.CompareFiles(t.Context(), []string{study}, "", o); err == nil || !strings.Contains(err.Error(), "no recording could be compared") {
		t.Errorf("got %v without any reference", err)
	}
}
