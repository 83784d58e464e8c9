package output

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/bss/bss/series"
)

// File names in an output directory. A signal has only a stem, to which its format's extension is appended.
const (
	ModelFile   = "model.json"
	ResultFile  = "result.json"
	ReportFile  = "report.html"
	SourcesStem = "sources" // all sources in one file
	SourceStem  = "source"  // numbered
	ImageStem   = "image"   // numbered
	CleanedStem = "cleaned"

	ManifestFile = ".bss-outputs.json"

	RTTMFile   = "activity.rttm"
	LabelsFile = "activity.txt"

	DecompositionFile = "decomposition.set"

	ProjectedStem  = "projected"
	ComponentsFile = "components.csv"
	CurveFile      = "curve.csv"
	RankingFile    = "ranking.csv"
	RecordingsFile = "files.csv"
)

// NewNumberedChannels returns n channels with zero-padded names such as source_01, which sort numerically.
func NewNumberedChannels(stem string, n int) []series.Channel {
	channels := make([]series.Channel, n)
	for i := range channels {
		channels[i].Name = fmt.Sprintf("%s_%0*d", stem, max(2, len(strconv.Itoa(n))), i+1)
	}
	return channels
}

// DeriveResidualName returns the name of the file that holds what was removed from the named output.
func DeriveResidualName(name string) string {
	return strings.TrimSuffix(name, filepath.Ext(name)) + ".residual.wav"
}

// ParseStem returns name without its extension, and without the suffix that NewNumberedChannels adds.
func ParseStem(name string) string {
	stem := strings.TrimSuffix(name, filepath.Ext(name))
	if prefix, isNumbered := strings.CutSuffix(strings.TrimRight(stem, "0123456789"), "_"); isNumbered {
		return prefix
	}
	return stem
}
