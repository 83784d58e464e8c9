package output

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/bss/bss/internal/job/chart"
)

type fileTree = map[string]string

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// setUpWorkingDirectory changes to a temporary directory that contains the given files.
func setUpWorkingDirectory(t *testing.T, content fileTree) {
	t.Chdir(t.TempDir())
	for name, text := range content {
		requireNoError(t, os.MkdirAll(filepath.Dir(name), 0o777))
		requireNoError(t, os.WriteFile(name, []byte(text), 0o666))
	}
}

// assertFiles checks that the working directory contains exactly the expected files, and no staging directory.
func assertFiles(t *testing.T, expected fileTree) {
	t.Helper()
	got := fileTree{}
	requireNoError(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == ManifestFile || entry.IsDir() && !strings.Contains(path, ".partial") {
			return err
		}
		text, _ := os.ReadFile(path) // a staging directory is listed as an empty file
		got[filepath.ToSlash(path)] = string(text)
		return nil
	}))
	if !maps.Equal(got, expected) {
		t.Fatalf("got %v, expected %v", got, expected)
	}
}

func newStringWriteFunc(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func writeFile(path string, force bool, inputs []string, write func(io.Writer) error) error {
	f, err := OpenFile(path, force, NewInputGuard(inputs...))
	if err != nil {
		return err
	}
	return f.Commit(write)
}

// commitOutputs writes and commits the named files to the directory at path.
func commitOutputs(t *testing.T, path string, names ...string) {
	t.Helper()
	d, err := stageOutputs(path, true, nil, names...)
	requireNoError(t, err)
	requireNoError(t, d.Commit())
}

func stageOutputs(path string, force bool, inputs []string, names ...string) (*Dir, error) {
	d, err := OpenDir(path, NewInputGuard(inputs...), Options{Overwrite: ChooseOverwritePolicy(force)})
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		w, err := d.Create(name)
		if err == nil {
			err = newStringWriteFunc("new")(w)
		}
		if err != nil {
			d.Discard()
			return nil, err
		}
	}
	return d, nil
}

func TestFileIsReplacedOnlyWithForce(t *testing.T) {
	setUpWorkingDirectory(t, nil)
	requireNoError(t, writeFile("deep/a.wav", false, nil, newStringWriteFunc("one")))
	if err := writeFile("deep/a.wav", false, nil, newStringWriteFunc("two")); !errors.Is(err, fs.ErrExist) {
		t.Fatalf("got %v", err)
	}
	assertFiles(t, fileTree{"deep/a.wav": "one"})
	requireNoError(t, writeFile("deep/a.wav", true, nil, newStringWriteFunc("two")))
	assertFiles(t, fileTree{"deep/a.wav": "two"})
}

func TestFailedWritePreservesPreviousFile(t *testing.T) {
	setUpWorkingDirectory(t, fileTree{"a.wav": "old"})
	errDiskFull := errors.New("no space left")
	err := writeFile("a.wav", true, nil, func(w io.Writer) error { return errors.Join(newStringWriteFunc("half")(w), errDiskFull) })
	if !errors.Is(err, errDiskFull) {
		t.Fatalf("got %v", err)
	}
	assertFiles(t, fileTree{"a.wav": "old"})
}

func TestForceNeverOverwritesInputs(t *testing.T) {
	before := fileTree{"in.wav": "in", "kept/model.json": "in"}
	setUpWorkingDirectory(t, before)
	commitOutputs(t, "out", "source_07.wav")
	before["out/source_07.wav"] = "new"
	requireNoError(t, os.Link("in.wav", "alias.wav"))
	before["alias.wav"] = "in"
	inputs := []string{"in.wav", "out/source_07.wav", "kept/model.json"}
	_, staleOutputErr := stageOutputs("out", true, inputs)
	_, sameNameErr := stageOutputs("kept", true, inputs, "model.json")
	for _, err := range []error{writeFile("./alias.wav", true, inputs, newStringWriteFunc("x")), staleOutputErr, sameNameErr} {
		if err == nil || !strings.Contains(err.Error(), "is an input") {
			t.Errorf("got %v", err)
		}
	}
	assertFiles(t, before)
}

func TestDirIsPublishedOnCommit(t *testing.T) {
	setUpWorkingDirectory(t, nil)
	d, err := stageOutputs("a/out", false, nil, "source_01.wav", "result.json")
	requireNoError(t, err)
	if _, err := os.Stat("a/out"); err == nil {
		t.Error("the directory exists before Commit")
	}
	requireNoError(t, d.Commit())
	d.Discard()
	assertFiles(t, fileTree{"a/out/source_01.wav": "new", "a/out/result.json": "new"})
}

func TestForceRemovesOnlyManifestFiles(t *testing.T) {
	for _, subdirectory := range []string{"", "deep/"} { // a subdirectory prevents an atomic exchange
		userFiles := fileTree{"out/source_2024.wav": "user data", "out/sources.csv": "user data", "out/report.html": "user data", "out/" + subdirectory + "notes": "user data"}
		setUpWorkingDirectory(t, userFiles)
		commitOutputs(t, "out", "source_01.wav", "source_02.flac", "projected.wav", "model.json", "result.json")
		if _, err := stageOutputs("out", false, nil); !errors.Is(err, fs.ErrExist) {
			t.Fatalf("got %v from OpenDir, expected fs.ErrExist", err)
		}
		requireNoError(t, os.WriteFile("out/source_02.flac", []byte("edited"), 0o666))
		requireNoError(t, os.Chmod("out", 0o750))
		before, _ := os.Stat("out")
		commitOutputs(t, "out", "source_01.wav")
		userFiles["out/source_01.wav"], userFiles["out/source_02.flac"] = "new", "edited"
		assertFiles(t, userFiles)
		after, _ := os.Stat("out")
		if exchanged := !os.SameFile(before, after); after.Mode() != before.Mode() || exchanged && subdirectory != "" || !exchanged && subdirectory == "" && runtime.GOOS == "linux" {
			t.Errorf("with %q: exchanged %v, mode %v", subdirectory, exchanged, after.Mode())
		}
	}
}

func TestWorkingDirectoryIsNotExchanged(t *testing.T) {
	setUpWorkingDirectory(t, nil)
	commitOutputs(t, ".", "a")
	commitOutputs(t, ".", "b")
	assertFiles(t, fileTree{"b": "new"})
}

func TestOutputsAreInferredFromResultWithoutManifest(t *testing.T) {
	for result, outputs := range map[string][]string{
		`{"verdict":"failed","rank":2,"files":["source_01.wav","../x"]}`: {"source_01.wav", "model.json"},
		`{"rule":"eig","rank":2}`: {"projected.npy", "components.csv", "curve.csv"},
		`{"rows":[],"advice":""}`: {"ranking.csv"},
		`{"removed":[1]}`:         {"cleaned.edf", "model.json"},
	} {
		before := fileTree{"x": "user data", "out/source_09.wav": "user data", "out/result.json": result, "out/report.html": string(chart.RenderPage("bss pca", ""))}
		for _, name := range outputs {
			before["out/"+name] = "old"
		}
		setUpWorkingDirectory(t, before)
		commitOutputs(t, "out", "a")
		assertFiles(t, fileTree{"x": "user data", "out/source_09.wav": "user data", "out/a": "new"})
	}
	foreignFiles := fileTree{"out/result.json": `{"files":["thesis.doc"]}`, "out/thesis.doc": "user data", "out/model.json": "user data"}
	setUpWorkingDirectory(t, foreignFiles)
	commitOutputs(t, "out", "a")
	foreignFiles["out/a"] = "new"
	assertFiles(t, foreignFiles)
}

func TestKeepPreservesAppliedModel(t *testing.T) {
	setUpWorkingDirectory(t, nil)
	commitOutputs(t, "out", "model.json", "result.json")
	d, err := OpenDir("out", NewInputGuard("out/model.json"), Options{Overwrite: OverwriteAll, Keep: "./out/model.json"})
	requireNoError(t, err)
	requireNoError(t, d.Commit())
	assertFiles(t, fileTree{"out/model.json": "new"})
	commitOutputs(t, "out", "a")
	assertFiles(t, fileTree{"out/a": "new"})
}

func TestCommitRejectsModifiedInput(t *testing.T) {
	setUpWorkingDirectory(t, fileTree{"in.wav": "in"})
	d, err := stageOutputs("out", false, []string{"in.wav"}, "a")
	requireNoError(t, err)
	fileErr := writeFile("b", false, []string{"in.wav"}, func(io.Writer) error { return os.WriteFile("in.wav", []byte("longer"), 0o666) })
	for _, err := range []error{fileErr, d.Commit()} {
		if err == nil || !strings.Contains(err.Error(), "in.wav changed") {
			t.Errorf("got %v", err)
		}
	}
	assertFiles(t, fileTree{"in.wav": "longer"})
}

func TestDiscardPreservesPreviousOutputs(t *testing.T) {
	before := fileTree{"out/source_01.wav": "old", "out/result.json": "old"}
	setUpWorkingDirectory(t, before)
	for _, path := range []string{"out", "other"} {
		d, err := stageOutputs(path, true, nil, "source_01.wav")
		requireNoError(t, err)
		d.Discard()
	}
	assertFiles(t, before)
}

func TestStaleStagingIsRemovedAndActiveStagingIsKept(t *testing.T) {
	setUpWorkingDirectory(t, fileTree{".out.partial0/new/source_09.wav": "killed", ".out.partial1/lock": "", ".a.partial0/new": "killed"})
	requireNoError(t, writeFile("a", false, nil, newStringWriteFunc("new")))
	activeRun, err := stageOutputs("out", true, nil, "source_01.wav")
	requireNoError(t, err)
	otherRun, err := stageOutputs("out", true, nil, "source_02.wav")
	requireNoError(t, err)
	requireNoError(t, otherRun.Commit())
	requireNoError(t, activeRun.Commit())
	assertFiles(t, fileTree{"a": "new", "out/source_01.wav": "new"})
}

func TestSharedStagingPublishesOnlyCommittedOutputs(t *testing.T) {
	setUpWorkingDirectory(t, fileTree{"out/.bss-batch.partial0/new/1/x": "killed", "out/.a.partial0/new/x": "killed"})
	staging := OpenSharedStaging("out")
	stage := func(name string) *Dir {
		d, err := OpenDir(filepath.Join("out", name), NewInputGuard(), Options{Staging: staging})
		requireNoError(t, err)
		requireNoError(t, d.Write("x", []byte(name)))
		return d
	}
	a, discarded, nested := stage("a"), stage("b"), stage("c/d")
	if a.staging.slot == "" || nested.staging.slot != "" {
		t.Errorf("the slots are %q and %q, expected one only for the direct subdirectory", a.staging.slot, nested.staging.slot)
	}
	discarded.Discard()
	requireNoError(t, a.Commit())
	requireNoError(t, nested.Commit())
	staging.Close()
	assertFiles(t, fileTree{"out/a/x": "a", "out/c/d/x": "c/d"})
}

func TestConcurrentWritersAllSucceed(t *testing.T) {
	setUpWorkingDirectory(t, nil)
	var runs sync.WaitGroup
	for range 8 {
		runs.Go(func() {
			for range 25 {
				if err := writeFile("summary.csv", true, nil, newStringWriteFunc("whole")); err != nil {
					t.Error(err)
				}
			}
		})
	}
	runs.Wait()
	if got, err := os.ReadFile("summary.csv"); string(got) != "whole" {
		t.Errorf("found %q, %v", got, err)
	}
}

func TestCreateRejectsNonBaseNames(t *testing.T) {
	setUpWorkingDirectory(t, nil)
	for _, name := range []string{"../x", "a/b", ""} {
		if _, err := stageOutputs("out", false, nil, name); err == nil {
			t.Errorf("created %q", name)
		}
	}
	assertFiles(t, fileTree{})
}
