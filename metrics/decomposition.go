package metrics

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/bss/bss/internal/linalg/assign"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// source is a reference or an estimate that is not silent.
type source struct {
	index    int // among the references, or among the estimates
	name     string
	channels []channel // only those with nonzero energy
	energy   float64
}

// channel is a channel of a source with nonzero energy.
type channel struct {
	indexInSource  int
	signalIndex    int // among all channels of the references and the estimates
	activeIndex    int // among the non-silent channels of the references, or of the estimates
	energy         float64
	normalizedMean float64 // mean / RMS
}

// decomposition is the BSS Eval decomposition of the estimates, by orthogonal projection on the
// delayed references. In its methods i indexes the references and j the estimates.
type decomposition struct {
	references, estimates []source
	referenceChannelCount int // non-silent channels only

	correlations    polynomial  // normalised; a row for each reference channel, then for each estimate channel
	targetEnergy    [][]float64 // [i][j]: energy of the projection of estimate j on reference i
	projectedEnergy []float64   // [j]: energy of the projection of estimate j on all references
	componentEnergy [][]float64 // [i][j]: energy of the term of reference i in that joint projection
}

func listSignalIndices(sources []source) (indices []int) {
	for _, s := range sources {
		for _, c := range s.channels {
			indices = append(indices, c.signalIndex)
		}
	}
	return indices
}

func (d *decomposition) loadCorrelations(c *correlator) {
	references := listSignalIndices(d.references)
	d.referenceChannelCount = len(references)
	d.correlations = c.computeCorrelations(slices.Concat(references, listSignalIndices(d.estimates)), references)
}

func (d *decomposition) computeProjections(ctx context.Context, progress func(fraction float64)) error {
	d.targetEnergy, d.componentEnergy = make([][]float64, len(d.references)), make([][]float64, len(d.references))
	err := parallel.TryFor(ctx, len(d.references), func(_, i int) error {
		projected, err := solveProjection(ctx, d.extractCorrelations(d.references[i]), len(d.references[i].channels), false, func(float64) {})
		d.targetEnergy[i] = d.sumEnergyPerEstimate(projected.energy)
		return err
	})
	if err != nil {
		return err
	}
	projected, err := solveProjection(ctx, d.correlations, d.referenceChannelCount, true, progress)
	if err != nil {
		return err
	}
	d.projectedEnergy = d.sumEnergyPerEstimate(projected.energy)
	return parallel.TryFor(ctx, len(d.references), func(_, i int) error {
		d.componentEnergy[i] = d.sumEnergyPerEstimate(d.computeFilteredEnergy(d.references[i], projected.filters))
		return nil
	})
}

// sumEnergyPerEstimate converts a fraction of each channel's energy into an absolute energy for each estimate.
func (d *decomposition) sumEnergyPerEstimate(fractions []float64) []float64 {
	energies := make([]float64, len(d.estimates))
	for j, estimate := range d.estimates {
		for _, c := range estimate.channels {
			energies[j] += c.energy * fractions[c.activeIndex]
		}
	}
	return energies
}

// extractCorrelations returns the part of d.correlations that involves only reference and the estimates.
func (d *decomposition) extractCorrelations(reference source) (extracted polynomial) {
	channelCount, firstChannel := len(reference.channels), reference.channels[0].activeIndex
	extracted.resize(channelCount+d.correlations.Rows-d.referenceChannelCount, Taps, computeTapWidth(channelCount))
	for row := range extracted.Rows {
		srcRow := firstChannel + row
		if row >= channelCount {
			srcRow = d.referenceChannelCount + row - channelCount
		}
		dst, src := extracted.Row(row), d.correlations.Row(srcRow)[firstChannel:]
		for c := range channelCount {
			for l := range Taps {
				dst[l*extracted.width+c] = src[l*d.correlations.width+c]
			}
		}
	}
	return extracted
}

// computeFilteredEnergy returns, for each row of filters, the energy of the sum of the filtered channels of reference.
func (d *decomposition) computeFilteredEnergy(reference source, filters polynomial) []float64 {
	taps := make([]matrix, len(reference.channels))
	for a, c := range reference.channels {
		taps[a] = series.NewMatrix[float64](filters.Rows, Taps)
		for j := range filters.Rows {
			dst, src := taps[a].Row(j), filters.Row(j)[c.activeIndex:]
			for l := range dst {
				dst[l] = src[l*filters.width]
			}
		}
	}
	energy, correlation := make([]float64, filters.Rows), make([]float64, 2*Taps)
	product := series.NewMatrix[float64](filters.Rows, Taps)
	for a, x := range reference.channels {
		for b, y := range reference.channels[:a+1] {
			for l := range Taps {
				correlation[Taps-1-l] = d.correlations.Row(x.activeIndex)[l*d.correlations.width+y.activeIndex]
				correlation[Taps-1+l] = d.correlations.Row(y.activeIndex)[l*d.correlations.width+x.activeIndex]
			}
			// The Toeplitz matrix of correlations, with its columns reversed, is a view of overlapping rows.
			kernel.MatMul(product, taps[a], kernel.View(correlation, Taps, Taps, 1))
			for j := range energy {
				slices.Reverse(product.Row(j))
				term := floats.Dot(product.Row(j), taps[b].Row(j))
				if a != b {
					term *= 2
				}
				energy[j] += term
			}
		}
	}
	return energy
}

// matchEstimates assigns an estimate to each reference. For equal counts it maximises the mean
// SIR, as BSS Eval does. SIR cannot distinguish the estimate of a source from that of a source with
// no reference, so for unequal counts it maximises the mean SDR.
func (d *decomposition) matchEstimates() []int {
	n, m := len(d.references), len(d.estimates)
	return assign.MaximizeScore(dense.FromFunc(n, m, func(i, j int) float64 {
		if n == m {
			return computeRatioDB(d.targetEnergy[i][j], d.projectedEnergy[j]-d.targetEnergy[i][j])
		}
		return computeRatioDB(d.targetEnergy[i][j], d.estimates[j].energy-d.targetEnergy[i][j])
	}))
}

// computeInnerProducts returns the inner product of reference and estimate, summed over
// corresponding channels, before and after mean removal.
func (d *decomposition) computeInnerProducts(reference, estimate source) (raw, centred float64) {
	for _, x := range reference.channels {
		for _, y := range estimate.channels {
			if x.indexInSource == y.indexInSource {
				scale, correlation := math.Sqrt(x.energy*y.energy), d.correlations.Row(d.referenceChannelCount + y.activeIndex)[x.activeIndex]
				raw, centred = raw+scale*correlation, centred+scale*(correlation-x.normalizedMean*y.normalizedMean)
			}
		}
	}
	return raw, centred
}

// centredEnergy returns the energy after mean removal, or zero if the source is constant.
func (s source) centredEnergy() (energy float64) {
	for _, c := range s.channels {
		energy += c.energy * (1 - c.normalizedMean*c.normalizedMean)
	}
	const relativeTolerance = 1e-12
	if energy <= relativeTolerance*s.energy {
		return 0
	}
	return energy
}

// isDuplicate reports whether references a and b are the same signal, up to a gain on each channel.
func (d *decomposition) isDuplicate(a, b source) bool {
	const minCorrelation = 0.9999
	return slices.EqualFunc(a.channels, b.channels, func(x, y channel) bool {
		return math.Abs(d.correlations.Row(x.activeIndex)[y.activeIndex]) > minCorrelation
	})
}
