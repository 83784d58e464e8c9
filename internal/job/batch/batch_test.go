package batch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bss/bss/internal/job/output"
	_ "github.com/bss/bss/internal/rapidseed"
)

func writeTestFile(t testing.TB, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666)); err != nil {
		t.Fatal(err)
	}
}

func assertFoundFiles(t *testing.T, paths, patterns []string, expected string) {
	t.Helper()
	files, err := FindFiles(paths, patterns, "in/out")
	AssignUniqueNames(files, false)
	var names []string
	for _, f := range files {
		if f.Err != nil {
			f.Name += "!"
		}
		if f.Kind != Ignored {
			names = append(names, f.Name)
		}
	}
	if got := strings.Join(names, " "); err != nil || got != expected {
		t.Errorf("%v: got %q, %v; expected %q", paths, got, err, expected)
	}
}

func TestFindFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{
		"a/x.npy", "a/._x.npy", "a/s_events.tsv", "b/x.npy", "b/y[1].EDF", ".git/z.csv", "out/a/sources.npy",
		"old/.bss-batch/r.json", "old/summary.csv", "one/model.json", "one/sources.npy",
	} {
		writeTestFile(t, "in/"+name, "content")
	}
	writeTestFile(t, "in/one/result.json", `{"verdict":"separated","rank":2,"files":["sources.npy"]}`)
	const allRecordings = "a/x.npy b/x.npy b/y[1].EDF"
	assertFoundFiles(t, []string{"in"}, nil, allRecordings)
	assertFoundFiles(t, []string{"in/*"}, nil, allRecordings)
	assertFoundFiles(t, []string{"in", "in/b", "in/a/x.npy"}, nil, allRecordings)
	assertFoundFiles(t, []string{"in/a", "in/b", "in/out"}, nil, allRecordings)
	assertFoundFiles(t, []string{"in"}, []string{"*.edf"}, "b/y[1].EDF")
	assertFoundFiles(t, []string{"in/[ab]/x.*"}, nil, "a/x.npy b/x.npy")
	assertFoundFiles(t, []string{"in/b/y[1].EDF", "in/a"}, nil, "x.npy y[1].EDF")
	assertFoundFiles(t, []string{"in/a", "absent.wav", "*.bdf"}, nil, "*.bdf! absent.wav! x.npy")
	assertFoundFiles(t, []string{"in/out/a"}, nil, "sources.npy")
	if _, err := FindFiles([]string{"in"}, nil, "in/."); err == nil {
		t.Error("the input directory was accepted as the output")
	}

	writeTestFile(t, "in/one/rest.wav", "content")
	assertFoundFiles(t, []string{"in"}, []string{"*.wav", "sources.*"}, "one/rest.wav")
	if err := os.Remove("in/one/rest.wav"); err != nil {
		t.Fatal(err)
	}

	writeTestFile(t, "far/w.wav", "content")
	for link, target := range map[string]string{"a/loop": "..", "a/alias": "../b", "a/gone.wav": "none", "a/self": "self", "a/to-out": "../out", "c": "../far"} {
		if err := os.Symlink(target, "in/"+link); err != nil {
			t.Skip(err)
		}
	}
	assertFoundFiles(t, []string{"in"}, nil, "a/gone.wav! "+allRecordings+" c/w.wav")
}

func TestShardsAreBalancedAndCoverEachFileOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var files, assigned []File
		for i, kind := range rapid.SliceOf(rapid.IntRange(0, int(Ignored))).Draw(t, "kinds") {
			files = append(files, File{Name: fmt.Sprintf("%04d", i), Kind: Kind(kind)})
		}
		countRecordings := func(files []File) int {
			return len(slices.DeleteFunc(slices.Clone(files), func(f File) bool { return f.Kind != Recording }))
		}
		shardCount := rapid.IntRange(1, 9).Draw(t, "shards")
		for i := range shardCount {
			shard := SelectShard(files, i+1, shardCount)
			if assigned = append(assigned, shard...); countRecordings(shard) > countRecordings(files)/shardCount+1 {
				t.Fatalf("shard %d has %d recordings", i+1, countRecordings(shard))
			}
		}
		if slices.SortFunc(assigned, compareByName); !slices.Equal(assigned, files) {
			t.Fatalf("the shards contain %v", assigned)
		}
	})
}

func TestForEachFileRecoversPanicsAndSerializesLargeFiles(t *testing.T) {
	files := slices.Repeat([]File{{Size: 1 << 40}}, 200)
	var running, finished atomic.Int64
	errs := forEachFile(t.Context(), files, 0, func(i int) error {
		defer running.Add(-1)
		if running.Add(1) > 1 {
			t.Error("two large files ran concurrently")
		}
		if i == 3 {
			panic("boom")
		}
		return nil
	}, func() { finished.Add(1) })
	if joinedErr := errors.Join(errs...); finished.Load() != 200 || errs[3] == nil || joinedErr.Error() != errs[3].Error() {
		t.Errorf("%d finished: %v", finished.Load(), joinedErr)
	}
}

// fixture is a batch of one file, whose processing writes result.txt.
type fixture struct {
	State[map[string]any]
	file                   File
	outputPath, recordPath string
}

func newFixture(t testing.TB) *fixture {
	dir := t.TempDir()
	f := &fixture{file: File{Name: "a/x.npy", Path: filepath.Join(dir, "x.npy")}}
	f.Dir, f.Settings, f.file.absolutePath = filepath.Join(dir, "out"), []byte(`{"seed":7}`), f.file.Path
	f.outputPath = filepath.Join(f.Dir, "a", "x.npy", "result.txt")
	f.recordPath = filepath.Join(f.Dir, ".bss-batch", "d112b8d9072289e994987a6eb7726f4e.json")
	writeTestFile(t, f.file.Path, "123456789")
	if err := os.MkdirAll(filepath.Dir(f.recordPath), 0o777); err != nil {
		t.Fatal(err)
	}
	return f
}

// processFile returns "done", "reused" or the error message.
func (f *fixture) processFile(t *testing.T) string {
	row, reused, err := f.ProcessFile(t.Context(), f.file, func(out *output.Dir) (map[string]any, error) {
		return map[string]any{"verdict": "separated"}, out.Write("result.txt", []byte("a"))
	})
	if err == nil && row["verdict"] != "separated" {
		t.Errorf("the row is %v", row)
	}
	if err != nil {
		return err.Error()
	}
	return map[bool]string{false: "done", true: "reused"}[reused]
}

func TestSecondRunReusesOnlyUpToDateOutputs(t *testing.T) {
	switchInputFile := func(f *fixture, content string) {
		f.file.Path += "2"
		f.file.absolutePath = f.file.Path
		writeTestFile(t, f.file.Path, content)
	}
	for name, test := range map[string]struct {
		modify   func(*fixture)
		expected string
	}{
		"nothing changed": {func(*fixture) {}, "reused"},
		"saved again":     {func(f *fixture) { writeTestFile(t, f.file.Path, "123456789") }, "reused"},
		"input copied":    {func(f *fixture) { switchInputFile(f, "123456789") }, "reused"},
		"user file added": {func(f *fixture) { writeTestFile(t, filepath.Join(f.outputPath, "../notes"), "user data") }, "reused"},
		"new content":     {func(f *fixture) { writeTestFile(t, f.file.Path, "123456780") }, "done"},
		"new settings":    {func(f *fixture) { f.Settings = []byte(`{"seed":8}`) }, "done"},
		"output deleted":  {func(f *fixture) { _ = os.Remove(f.outputPath) }, "done"},
		"output emptied":  {func(f *fixture) { writeTestFile(t, f.outputPath, "") }, "done"},
		"killed, then edited": {func(f *fixture) {
			writeTestFile(t, f.recordPath, "") // as earlier releases left it
			_ = os.Chtimes(f.outputPath, time.Time{}, time.Now().Add(time.Hour))
		}, "was changed"},
		"truncated record": {func(f *fixture) { writeTestFile(t, f.recordPath, `{"format_version":1,"sou`) }, "done"},
		"output edited":    {func(f *fixture) { writeTestFile(t, f.outputPath, "b") }, "was changed"},
		"record deleted":   {func(f *fixture) { _ = os.Remove(f.recordPath) }, "not written by this batch"},
		"foreign output": {func(f *fixture) {
			foreignOutput, _ := output.OpenDir(filepath.Dir(f.outputPath), new(output.InputGuard), output.Options{Overwrite: output.OverwriteAll})
			_ = errors.Join(foreignOutput.Write("projected.wav", nil), foreignOutput.Commit())
		}, "not written by this batch"},
		"different input with the same name": {func(f *fixture) { switchInputFile(f, "other") }, "holds the outputs for"},
		"newer record version":               {func(f *fixture) { writeTestFile(t, f.recordPath, `{"format_version":2,"input":0}`) }, "upgrade bss"},
		"failed intermediate run": {func(f *fixture) {
			failing := f.State
			failing.Force = true
			_, _, _ = failing.ProcessFile(t.Context(), f.file, func(*output.Dir) (map[string]any, error) { return nil, os.ErrInvalid })
		}, "reused"},
	} {
		f := newFixture(t)
		f.processFile(t)
		test.modify(f)
		if got := f.processFile(t); !strings.Contains(got, test.expected) {
			t.Errorf("%s: %s; expected %s", name, got, test.expected)
		}
		if f.Force = true; f.processFile(t) != "done" {
			t.Errorf("%s: Force did not process the file again", name)
		}
	}
}

// The fixture's checksums are the published check values of CRC-32C and CRC-32.
func TestVersion1RecordIsReused(t *testing.T) {
	stored, err := os.ReadFile("testdata/record-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	f := newFixture(t)
	writeTestFile(t, f.recordPath, string(stored))
	writeTestFile(t, f.outputPath, "123456789")
	if got := f.processFile(t); got != "reused" {
		t.Error(got)
	}
}

func TestAssignUniqueNamesHandlesCaseCollisions(t *testing.T) {
	t.Chdir(t.TempDir())
	paths := []string{"a/Rest.npy", "b/rest.npy", "b/REST.npy"}
	for _, path := range paths {
		writeTestFile(t, path, "content")
	}
	files, err := FindFiles(paths, nil, "out")
	AssignUniqueNames(files, true)
	if err != nil || files[0].Name != "a/Rest.npy" || files[0].Err != nil || files[1].Err != nil || files[2].Err == nil {
		t.Errorf("%+v, %v", files, err)
	}
}

func TestConcurrentRunsAllSucceed(t *testing.T) {
	for range 50 {
		f := newFixture(t)
		var runs sync.WaitGroup
		for range 4 {
			runs.Go(func() {
				if got := f.processFile(t); got != "done" && got != "reused" {
					t.Error(got)
				}
			})
		}
		runs.Wait()
		if got := f.processFile(t); got != "reused" {
			t.Error(got)
		}
	}
}
