package bss

import (
	"errors"

	"github.com/bss/bss/internal/job/pca"
	"github.com/bss/bss/internal/mirror"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/series"
)

// PCAOptions adjust [PCA]. The zero value gives every exact component.
type PCAOptions struct {
	lmser.Options
	// KeepOutliers includes impulsive outliers and clipped samples in the fit.
	KeepOutliers bool
}

// PCAResult holds the principal or minor components of a signal. Variances are in the square of the
// signal's unit, over the training set.
type PCAResult struct {
	// Rule gave the components. It is the rule that was Asked for, unless that did not converge to them.
	Rule     lmser.Rule `json:"rule"`
	Asked    lmser.Rule `json:"asked_rule"`
	Layers   []int      `json:"layers,omitempty"`
	Channels []string   `json:"channels"`
	Frames   int        `json:"frames"` // samples in the training set
	Rank     int        `json:"rank"`
	Mean     []float64  `json:"mean"`
	// Components is [components x channels], with rows of unit norm.
	Components [][]float64 `json:"components"`
	// Variance is that of the signal along each component, and Share is its fraction of Total.
	Variance []float64 `json:"explained_variance"`
	Share    []float64 `json:"explained_variance_ratio"`
	Total    float64   `json:"total_variance"`
	// ExactVariance is the variance along each exact component, if a learning rule gave the Components.
	ExactVariance []float64 `json:"exact_variance,omitempty"`
	// Error is the mean squared reconstruction error of a sample, and ErrorShare is its fraction of Total.
	Error      float64 `json:"reconstruction_error"`
	ErrorShare float64 `json:"reconstruction_error_ratio"`
	// Angle is between the requested rule's result and the exact one, in degrees; see [lmser.Point].
	Angle float64 `json:"angle_degrees"`
	// Ordered is whether the exact result is each eigenvector, and not only their span.
	Ordered bool `json:"ordered"`
	// Missed is empty unless the rule did not converge to the components, and then says what was used instead.
	Missed string        `json:"missed,omitempty"`
	Notes  []string      `json:"notes,omitempty"`
	Curve  []lmser.Point `json:"curve"`

	fit *pca.Result
}

// Project returns the projections of r on the components. They are computed as they are read.
func (p *PCAResult) Project(r series.Reader) (series.Reader, error) {
	if p.fit == nil {
		return nil, errors.New("only a PCAResult that PCA returned can project a signal")
	}
	return p.fit.Project(r)
}

// ComponentTable returns the header and rows of components.csv.
func (p *PCAResult) ComponentTable() [][]string {
	return mirror.Convert[*pca.Result](p).ComponentTable()
}

// CurveTable returns the header and rows of curve.csv.
func (p *PCAResult) CurveTable() [][]string { return mirror.Convert[*pca.Result](p).CurveTable() }
