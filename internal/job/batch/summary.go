package batch

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/bss/bss/internal/job/chart"
	"github.com/bss/bss/internal/job/output"
)

// summaryPatterns match the files that summarize a whole batch, or one shard of it.
var summaryPatterns = []string{"summary.csv", output.ReportFile, "summary.shard-*-of-*.csv", "report.shard-*-of-*.html"}

// GeneratorName identifies a batch report in its HTML generator metadata.
const GeneratorName = "bss batch"

// OutputDirectory returns the directory of the file's outputs, relative to the batch's. It is f.Name, prefixed
// with "_" if that collides with a summary or report, or the parent of f.Name if f has a Partition.
func (f File) OutputDirectory() string {
	if f.Partition != nil {
		return path.Dir(f.Name)
	}
	topDirectory, _, _ := strings.Cut(f.Name, "/")
	if MatchesAny(summaryPatterns, topDirectory) {
		return "_" + f.Name
	}
	return f.Name
}

// ResolveReportLink returns the path of the batch report relative to f.OutputDirectory. A shard's report is
// removed when the whole batch is run, so if sharded is set it returns the path of the batch's directory.
func (f File) ResolveReportLink(sharded bool) string {
	batchDirectory, _ := filepath.Rel(filepath.FromSlash(f.OutputDirectory()), ".") // it is always inside the batch's directory
	if sharded {
		return batchDirectory
	}
	return filepath.Join(batchDirectory, output.ReportFile)
}

// Summary is the CSV table and HTML report of a batch, or of one shard of it. Shards write
// to the same directory, so these files are recognized by their content and not by a manifest.
type Summary struct {
	TablePath, ReportPath string
	tableFile, reportFile *output.File
	isUnsharded           bool
}

// OpenSummary starts staging the summary files. Unless force is set, it returns an error if that would
// overwrite a file that no batch wrote. shardCount is zero for an unsharded batch.
func OpenSummary(dir string, shardNumber, shardCount int, withReport, force bool) (s *Summary, err error) {
	shardSuffix := ""
	if shardCount > 0 {
		shardSuffix = fmt.Sprintf(".shard-%d-of-%d", shardNumber, shardCount)
	}
	s = &Summary{TablePath: filepath.Join(dir, "summary"+shardSuffix+".csv"), ReportPath: filepath.Join(dir, "report"+shardSuffix+".html"), isUnsharded: shardCount == 0}
	s.tableFile, err = output.OpenFile(s.TablePath, force || isSummaryFile(s.TablePath), new(output.InputGuard))
	if err == nil && withReport {
		s.reportFile, err = output.OpenFile(s.ReportPath, force || isSummaryFile(s.ReportPath), new(output.InputGuard))
	}
	if err != nil {
		s.Discard()
	}
	return s, err
}

// isSummaryFile reports whether path is a table or report that a batch wrote, or does not exist.
func isSummaryFile(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return errors.Is(err, os.ErrNotExist) // a concurrent run may create it
	}
	defer func() { _ = f.Close() }() // read-only
	scanner := bufio.NewScanner(f)
	return scanner.Scan() && strings.HasPrefix(strings.TrimPrefix(scanner.Text(), "\uFEFF"), "file,verdict,channels,frames,rate,") || chart.IsPage(path, GeneratorName)
}

// Commit stores the table and any report, and removes the summary files that they supersede.
func (s *Summary) Commit(r *Result, renderReport func() []byte) error {
	dir := filepath.Dir(s.TablePath)
	r.Summary = s.TablePath
	if err := s.tableFile.Commit(func(w io.Writer) error { return csv.NewWriter(w).WriteAll(r.buildTable()) }); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if (s.isUnsharded || path == s.ReportPath) && path != s.TablePath && MatchesAny(summaryPatterns, path) && isSummaryFile(path) {
			_ = os.Remove(path) // a stale summary is harmless
		}
	}
	if err != nil || s.reportFile == nil {
		return err
	}
	r.Report = s.ReportPath
	return s.reportFile.Commit(output.NewBytesWriteFunc(renderReport()))
}

// Discard deletes the staged files that were not committed.
func (s *Summary) Discard() {
	s.tableFile.Discard()
	s.reportFile.Discard()
}
