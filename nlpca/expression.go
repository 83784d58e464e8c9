package nlpca

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss/internal/expression"
	"github.com/bss/bss/option"
)

// isExpression reports whether text is an expression rather than a name, which has only letters and hyphens.
func isExpression(text string) bool {
	return text == "y" || text == "-y" || strings.Trim(text, "abcdefghijklmnopqrstuvwxyz-_") != ""
}

// parseExpression returns the nonlinearity that text defines. Its Name is text without spaces.
func parseExpression(text string) (Nonlinearity, error) {
	eval, err := expression.Compile(text)
	if err == nil {
		err = validateExpression(eval)
	}
	if err != nil {
		return Nonlinearity{}, option.Invalid("nonlinearity", "cannot use the expression %.*q: %w", expression.MaxLength, text, err)
	}
	return Nonlinearity{Name: strings.ReplaceAll(text, " ", ""), Eval: eval}, nil
}

// validateExpression returns an error unless g is finite, continuous and nonlinear over the range of a whitened signal.
func validateExpression(g expression.Func) error {
	const maxMagnitude, gridStep = 10, 1.0 / 64 // standard deviations
	const minNonlinearFraction = 1e-10          // of the power of g; float32 cannot resolve less
	var grid, values []float64
	for y := -float64(maxMagnitude); y <= maxMagnitude; y += gridStep {
		value, derivative := g(y)
		if !(math.Abs(value) < math.MaxFloat32) {
			return fmt.Errorf("it is not finite at y = %g", y)
		} else if !(math.Abs(derivative) < math.MaxFloat32) {
			return fmt.Errorf("its derivative is not finite at y = %g", y)
		}
		grid, values = append(grid, y), append(values, value)
	}
	for _, y := range grid {
		if position, found := findDiscontinuity(g, y, gridStep); found {
			return fmt.Errorf("it is not finite, or not continuous, near y = %.3g", position)
		}
	}
	intercept, slope := stat.LinearRegression(grid, values, nil, false)
	var power, nonlinearPower float64
	for k, value := range values {
		residual := value - intercept - slope*grid[k]
		power, nonlinearPower = power+value*value, nonlinearPower+residual*residual
	}
	if nonlinearPower <= minNonlinearFraction*power {
		return errors.New("it is linear in y, and so cannot separate sources")
	}
	return nil
}

// findDiscontinuity bisects [start, start+width] wherever the tangent of g does not predict its value. That
// persists at the smallest width only at a pole or a jump.
func findDiscontinuity(g expression.Func, start, width float64) (position float64, found bool) {
	const minWidth, relativeTolerance = 1e-5, 0.01
	value, derivative := g(start)
	if end, _ := g(start + width); math.Abs(end-value-width*derivative) <= relativeTolerance*(1+math.Abs(value)) {
		return 0, false
	} else if width < minWidth {
		return start, true
	}
	if position, found = findDiscontinuity(g, start, width/2); found {
		return position, true
	}
	return findDiscontinuity(g, start+width/2, width/2)
}
