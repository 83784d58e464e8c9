package eeglab

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/format/matfile"
	"github.com/bss/bss/series"
)

// FileNames implements format.Multifile.
func (c *content) FileNames(name string) []string {
	if c.dataExtension == "" {
		return []string{name}
	}
	return []string{name, format.ReplaceExtension(name, c.dataExtension)}
}

// Subtract writes f minus delta as a dataset with embedded samples.
func (c *content) Subtract(ctx context.Context, w io.Writer, f *format.File, delta series.Reader) ([]string, error) {
	data, err := c.dataset.Get("data").Subtract(ctx, &c.Array, f, delta)
	if err != nil {
		return nil, err
	}
	dataset := withoutICA(c.dataset)
	dataset.Set("data", data)
	return c.listStaleICANotes(), c.writeDataset(ctx, w, dataset)
}

// SubtractAll implements format.Multifile.
func (c *content) SubtractAll(ctx context.Context, names []string, writers []io.Writer, f *format.File, delta series.Reader) ([]string, error) {
	if delta == nil {
		err := format.CopyContext(ctx, writers[1], io.NewSectionReader(c.Data, 0, c.End()))
		if c.dataset.Get("data").Text() == names[1] {
			return nil, cmp.Or(err, format.CopyContext(ctx, writers[0], f.SectionFrom(0)))
		}
		return nil, cmp.Or(err, c.writeDataset(ctx, writers[0], setFileNames(slices.Clone(c.dataset), names)))
	}
	plan, _, err := c.PlanRewrite(ctx, f, delta)
	if err != nil {
		return nil, err
	}
	return c.listStaleICANotes(), cmp.Or(plan.WriteSamples(ctx, writers[1]), c.writeDataset(ctx, writers[0], setFileNames(withoutICA(c.dataset), names)))
}

// setFileNames sets the fields of dataset that name its files, and returns it.
func setFileNames(dataset matfile.Fields, names []string) matfile.Fields {
	dataset.Set("filename", matfile.NewText(names[0]))
	dataset.Set("datfile", matfile.NewText(""))
	if len(names) > 1 {
		dataset.Set("data", matfile.NewText(names[1]))
		dataset.Set("datfile", matfile.NewText(names[1]))
	}
	return dataset
}

// writeDataset writes the original MAT-file with its dataset replaced, preserving any other variables.
func (c *content) writeDataset(ctx context.Context, w io.Writer, dataset matfile.Fields) error {
	variables := dataset
	if c.file.Variables.Has(datasetVariable) {
		variables = slices.Clone(c.file.Variables)
		variables.Set(datasetVariable, matfile.NewStruct(dataset))
	}
	return cmp.Or(c.file.Err(), matfile.Write(ctx, w, variables))
}

func (c *content) listStaleICANotes() []string {
	if c.dataset.Get("icaweights").Len() == 0 {
		return nil
	}
	return []string{"the dataset's ICA weights and the fields derived from them no longer match its samples, and were removed"}
}

// withoutICA returns a copy of dataset without the ICA decomposition and the fields derived from it.
func withoutICA(dataset matfile.Fields) matfile.Fields {
	dataset = clearFields(dataset, "icaact", "icawinv", "icasphere", "icaweights", "icachansind", "specdata", "specicaact", "dipfit")
	for i, field := range dataset {
		subfields := field.Fields()
		if len(subfields) == 0 || field.Len() != 1 {
			continue
		}
		switch field.Name {
		case "chaninfo", "reject", "stats":
			dataset[i].Array = matfile.NewStruct(clearFields(subfields, "ica", "comp", "gcompreject"))
		case "etc": // delete the fields, because plugins test for their existence
			isStale := newPrefixMatcher("icaweights", "icasphere", "ic_classification", "amica")
			dataset[i].Array = matfile.NewStruct(slices.DeleteFunc(subfields, isStale))
		}
	}
	return dataset
}

// clearFields returns a copy of fields in which those with one of the name prefixes are empty.
func clearFields(fields matfile.Fields, prefixes ...string) matfile.Fields {
	fields, isStale := slices.Clone(fields), newPrefixMatcher(prefixes...)
	for i, field := range fields {
		if isStale(field) {
			fields[i].Array = matfile.Array{}
		}
	}
	return fields
}

func newPrefixMatcher(prefixes ...string) func(matfile.Field) bool {
	return func(f matfile.Field) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(f.Name, prefix) })
	}
}
