package bids

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/job/batch"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/sidecar"
)

const (
	scansSuffix    = "scans"
	ignoreFileName = ".bidsignore"
	// ignorePatterns match the files of a derivative that BIDS does not define.
	ignorePatterns = "summary*.csv\nreport*.html\n*_" + output.ModelFile + "\n*_" + output.ResultFile + "\n*_" + output.ReportFile + "\n"
	// minBIDSVersion is the first that defines everything that a derivative adds to its source dataset.
	minBIDSVersion = "1.10.0"
	// sourceLinkName stands for the source dataset in BIDS URIs.
	sourceLinkName = "source"
)

// CopyMetadata writes the derivative's version of a metadata file to out.
func CopyMetadata(ctx context.Context, file string, out *output.Dir) error {
	base := filepath.Base(file)
	switch name := sidecar.ParseName(base); {
	case base == batch.DatasetDescriptionFile:
		return cmp.Or(writeDatasetDescription(file, out), out.Write(ignoreFileName, []byte(ignorePatterns)))
	case name.Suffix == scansSuffix && name.Extension == ".tsv":
		return writeScansTable(file, out)
	case name.Extension == ".json" && (sidecar.IsDatatype(name.Suffix) || name.Suffix == "coordsystem"):
		return writeLinkedSidecar(file, out)
	}
	source, err := os.Open(file)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }() // read-only
	w, err := out.Create(DeriveName(base))
	if err != nil {
		return err
	}
	return format.CopyContext(ctx, w, source)
}

// writeDatasetDescription copies dataset_description.json, keeping fields such as the authors and licence,
// and adds the derivative's provenance (GeneratedBy and SourceDatasets).
func writeDatasetDescription(file string, out *output.Dir) error {
	text, err := sidecar.ReadText(file)
	if err != nil {
		return err
	}
	var description map[string]any
	if err := json.Unmarshal(text, &description); err != nil || description == nil {
		return fmt.Errorf("it is not a JSON object: %w", cmp.Or(err, errors.New("null")))
	}
	name, _ := description["Name"].(string)
	previousGenerators, _ := description["GeneratedBy"].([]any)
	description["Name"], description["DatasetType"] = cmp.Or(strings.TrimSpace(name), "A study")+", cleaned", "derivative"
	if sourceVersion, _ := description["BIDSVersion"].(string); semver.Compare("v"+sourceVersion, "v"+minBIDSVersion) < 0 {
		description["BIDSVersion"] = minBIDSVersion
	}
	links, _ := description["DatasetLinks"].(map[string]any)
	if links == nil {
		links = map[string]any{}
	}
	if links[sourceLinkName], err = linkDirectory(out.Path(""), filepath.Dir(file)); err != nil {
		return err
	}
	description["DatasetLinks"] = links
	description["GeneratedBy"] = append([]any{map[string]string{"Name": "bss", "Description": "Sources found by independent component analysis were removed; see each *_" + output.ResultFile}}, previousGenerators...)
	if doi, ok := description["DatasetDOI"].(string); ok && doi != "" {
		description["SourceDatasets"] = []map[string]string{{"DOI": doi}}
	}
	delete(description, "DatasetDOI")
	if text, err = json.MarshalIndent(description, "", "  "); err != nil {
		return err
	}
	return out.Write(batch.DatasetDescriptionFile, append(text, '\n'))
}

// writeScansTable copies the rows of a scans.tsv that list recordings, with their derived file names.
func writeScansTable(file string, out *output.Dir) error {
	scans, err := sidecar.ReadTable(file, "filename")
	if err != nil {
		return err
	}
	rows := [][]string{scans.Header}
	for i, row := range scans.Rows {
		directory, base := path.Split(scans.Cell(i, "filename"))
		if sidecar.ParseName(base).IsRecording() {
			row[scans.ColumnIndex("filename")] = directory + DeriveName(base)
			rows = append(rows, row)
		}
	}
	var table bytes.Buffer
	w := csv.NewWriter(&table)
	w.Comma = '\t'
	return cmp.Or(w.WriteAll(rows), out.Write(filepath.Base(file), table.Bytes()))
}
