package pages

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss/internal/job/chart"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/metrics"
)

// renderConvergence plots the SIR at each iteration, with the final sources as the reference.
func (s *Separation) renderConvergence() chart.HTML {
	const maxSIRDB = 60
	if s.IsOnline || s.Converged && s.Passes == 0 { // online separation has no final iteration, and only instantaneous separation reports passes
		return chart.HTML{}
	}
	outcome := "The fit converged"
	if !s.Converged {
		outcome = "The fit did not converge"
	}
	if s.Passes > 0 {
		outcome += fmt.Sprintf(" in %s over the training set", text.FormatCount(int(math.Ceil(s.Passes)), "pass"))
	}
	section := chart.RenderSection("Convergence", chart.RenderParagraph("%s.", outcome))
	if len(s.History) < 2 || len(s.Sources) < 2 {
		return section
	}
	mixing, err := dense.Inverse(s.History[len(s.History)-1].Unmixing)
	if err != nil {
		return section
	}
	var passes, meanSIRs, worstSIRs []float64
	for _, snapshot := range s.History {
		sir := metrics.SIR(dense.Mul(snapshot.Unmixing, mixing))
		for i := range sir {
			sir[i] = min(sir[i], maxSIRDB)
		}
		passes, meanSIRs, worstSIRs = append(passes, snapshot.Passes), append(meanSIRs, stat.Mean(sir, nil)), append(worstSIRs, slices.Min(sir))
	}
	plot := chart.Chart{
		Size: chart.Large, X: chart.Axis{Label: "Passes", Log: true}, Y: chart.Axis{Label: "SIR against final sources (dB)"},
		Curves: []chart.Curve{{Name: "Mean of the sources", X: passes, Y: meanSIRs}, {Name: "Worst source", X: passes, Y: worstSIRs}},
	}
	return chart.Join(section, chart.RenderRow(plot.Render()),
		chart.RenderParagraph("The curves show the SIR of each pass against the final sources, capped at %d dB: they measure convergence, not separation quality. "+
			"They may dip where refinement tries another kind of nonlinearity.", maxSIRDB))
}
