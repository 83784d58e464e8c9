package bss

import (
	"context"
	"path"
	"path/filepath"

	"github.com/bss/bss/internal/job/batch"
	"github.com/bss/bss/internal/job/bids"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/sidecar"
)

// overrideBatchFile replaces all the outputs for one file of a batch, and its record.
func (o CleanOptions) overrideBatchFile(ctx context.Context, override *batch.Override, outputPath string, savedModel *Model) (*Cleaned, error) {
	file, name := override.File, filepath.Base(outputPath)
	if output.ParseStem(name) != output.CleanedStem {
		file.Partition = bids.NewOutputPartition(sidecar.ParseName(path.Base(file.Name)))
	}
	o.Report = o.Report || override.HasReport
	c := &cleanJob{CleanOptions: o, model: savedModel}
	_, _, err := override.State.ProcessFile(ctx, file, func(out *output.Dir) (batch.Row, error) {
		j, err := FileOptions{Options: o.Options, Read: o.Read}.openJob(ctx, out.Guard, []string{file.Path}, out)
		if err != nil {
			return batch.Row{}, err
		}
		defer j.closeInput()
		j.batchReportPath = file.ResolveReportLink(false)
		j.in.Notes = append(j.in.Notes, "this file has its own selection, which the batch keeps until the input changes or it is forced")
		row, err := c.writeBatchOutputs(ctx, j, name)
		if savedModel != nil {
			row.Sources, row.WorstSIR = override.Previous.Sources, override.Previous.WorstSIR
		}
		if o.Report {
			c.result.Report = out.Path(output.ReportFile)
		}
		return row, err
	})
	if err != nil {
		return nil, err
	}
	return &c.result, nil
}
