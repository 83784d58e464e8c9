package compare

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/moments"
	"github.com/bss/bss/internal/pipeline"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/separator/instantaneous/refine"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/series"
)

// mixture is a whitened signal on which methods are evaluated.
type mixture struct {
	*instantaneous.TrainingSet
	// mixing is the true [channels x sources] mixing matrix for unit-variance sources, or nil if unknown.
	mixing      *mat.Dense
	sourceNames []string
	// baseline is the solution of the default method, and outputIndices holds its output index for each source.
	baseline      *instantaneous.Solution
	outputIndices []int
	// proxy approximates the true unmixing. residualCrosstalk is the crosstalk, as a power
	// ratio, in each of its outputs that no unmixing matrix can remove.
	proxy             refine.Estimate
	residualCrosstalk []float64
	qualityReport     quality.Report // of the method that gave the proxy
	proxyEntropyRate  float64
	isProxyFinal      bool // scores have been computed against it

	notes, warnings []string
}

// prepareRecording preprocesses and whitens r as a separation does, and solves the baseline.
func prepareRecording(ctx context.Context, r, reference series.Reader, startSample int, baseline instantaneous.Method) (m *mixture, err error) {
	m = new(mixture)
	if m.TrainingSet, err = instantaneous.Prepare(ctx, r, baseline, baseline.SamplingStrategy()); err != nil {
		return nil, err
	}
	_, m.notes = m.Describe(startSample)
	if isConvolutive, err := pipeline.IsConvolutive(ctx, m.TrainingSet); err != nil {
		return nil, err
	} else if isConvolutive {
		m.warnf("the mixing is convolutive (delays or echoes), which none of these methods can invert; a separation with room mixing can")
	}
	if reference != nil {
		if err := m.estimateMixing(ctx, r, reference); err != nil {
			return nil, err
		}
	}
	return m, m.solveBaseline(ctx, baseline)
}

// solveBaseline runs the default method, which also decides whether to detrend the mixture.
func (m *mixture) solveBaseline(ctx context.Context, method instantaneous.Method) error {
	sources, err := pipeline.FitMatrix(ctx, m.TrainingSet, method, 0)
	if err != nil {
		return err
	}
	m.baseline, m.TrainingSet = sources.Solution, sources.TrainingSet
	if m.baseline.IsDetrended() {
		m.notes = append(m.notes, "low-frequency drift was filtered out for the comparison")
	}
	m.outputIndices = sources.Outputs
	// The seed is one that no trial uses, since the same seed would inflate that trial's score.
	method.Rule.Seed, method.Progress = method.Rule.Seed+maxTrials, nil
	solution, err := m.Solve(ctx, method)
	if err != nil {
		return err
	}
	return m.setProxy(ctx, solution.Estimate, sources)
}

// isAudio reports whether the mixture has a spectrum, and is long enough for an STFT.
func (m *mixture) isAudio() bool { return m.HasSpectrum() && m.Z.Cols >= stft.MinSampleCount }

func (m *mixture) warnf(format string, args ...any) {
	m.warnings = append(m.warnings, fmt.Sprintf(format, args...))
}

// newResult returns a result with the fields that are known before any trial.
func (m *mixture) newResult(ctx context.Context, candidates []candidate) (*Result, error) {
	result := &Result{Measured: m.mixing != nil, Channels: len(m.Info.Channels), Frames: m.Z.Cols, Notes: m.notes, Warnings: m.warnings}
	result.Default, result.CramerRaoSIR = m.baseline.MethodName(), newUndefinedDecibels()
	kurtosis, err := m.computeStability(ctx, nlpca.Cube) // E[y⁴] - 3
	if err != nil {
		return nil, err
	}
	scoreFunctions := m.sampleScoreFunctions()
	for k, channel := range output.NewNumberedChannels(output.SourceStem, len(m.outputIndices)) {
		result.Sources = append(result.Sources, Source{Name: channel.Name, Kurtosis: kurtosis[k], Stability: []Stability{}, ScoreFunction: scoreFunctions[k]})
	}
	for _, candidate := range candidates {
		g := candidate.method.Rule.Nonlinearity.Tabulate()
		if candidate.isFitted() || slices.ContainsFunc(result.Sources[0].Stability, func(s Stability) bool { return s.Nonlinearity == g.Name }) {
			continue
		}
		values, err := m.computeStability(ctx, g)
		if err != nil {
			return nil, err
		} else if !dense.IsFinite(mat.NewDense(1, len(values), values)) {
			continue // its row reports the divergence
		}
		result.Nonlinearities = append(result.Nonlinearities, NonlinearityCurve{g.Name, sampleNonlinearity(g)})
		for k, value := range values {
			result.Sources[k].Stability = append(result.Sources[k].Stability, Stability{g.Name, value})
		}
	}
	if result.Measured {
		result.Sources = m.matchToTrueSources(result.Sources)
	}
	return result, nil
}

// computeStability returns E[y g(y)] - E[g'(y)] for each source y of the baseline. A candidate's
// outputs are unsuitable: where it fails, they are still mixtures.
func (m *mixture) computeStability(ctx context.Context, g nlpca.Nonlinearity) (values []float64, err error) {
	sums, err := moments.New(m.Z, 16).RunPass(ctx, m.baseline.W, 1, 1, func(tile *moments.Tile) { g.Apply(tile.G, tile.Y, tile.Stats.Row(0)) })
	if err != nil {
		return nil, err
	}
	for _, i := range m.outputIndices {
		values = append(values, sums.GY.At(i, i)-sums.Stats.At(0, i))
	}
	return values, nil
}

// matchToTrueSources gives the baseline's sources the names and the order of the true sources.
func (m *mixture) matchToTrueSources(estimated []Source) (sources []Source) {
	for j, i := range metrics.Match(dense.Mul(m.ComposeUnmixing(m.baseline.W), m.mixing)) {
		if k := slices.Index(m.outputIndices, i); k >= 0 {
			estimated[k].Name = m.sourceNames[j]
			sources = append(sources, estimated[k])
		}
	}
	return sources
}
