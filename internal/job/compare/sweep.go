package compare

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/option"
)

// Sweep repeats a comparison at each of several values of one parameter.
type Sweep struct {
	Name   string   // one of SweepNames, or empty for no sweep
	Values []string // as for the option of that name
}

const maxSweepValues = 100

// condition is the options and the signals of a comparison at one value of its sweep.
type condition struct {
	Options
	// signals describes the synthetic signals. For a recording it has only the swept value, if any.
	signals Synthetic
	value   any // a float64 or a string; nil without a sweep
}

// sweepParameter is a parameter that can be swept.
type sweepParameter struct {
	name, label string // label is that of a chart's axis
	isData      bool   // it describes the signals, and is no option of a separation
	set         func(c *condition, text string) (value any, err error)
}

func listSweepParameters() []sweepParameter {
	return []sweepParameter{
		{"length", "Samples", true, func(c *condition, text string) (any, error) { return parseCount(text, &c.signals.Length) }},
		{"noise", "Noise level (dB)", true, func(c *condition, text string) (any, error) {
			c.signals.Noise = new(float64)
			return parseNumber(text, c.signals.Noise)
		}},
		{"outliers", "Fraction of outliers", true, func(c *condition, text string) (any, error) { return parseNumber(text, &c.signals.Outliers) }},
		{"learning-rate", "Learning rate", false, func(c *condition, text string) (any, error) {
			rate, err := parseNumber(text, &c.LearningRate)
			if err == nil && rate == 0 { // which would select the default
				err = errors.New("the learning rate must be positive")
			}
			return rate, err
		}},
		{"batch-size", "Batch size", false, func(c *condition, text string) (any, error) { return parseCount(text, &c.BatchSize) }},
		{"pca", "PCA stage", false, func(c *condition, text string) (any, error) {
			c.PCA = lmser.Rule(strings.ToLower(text))
			return string(c.PCA), nil
		}},
	}
}

// SweepNames returns the names of the parameters that can be swept.
func SweepNames() (names []string) {
	for _, parameter := range listSweepParameters() {
		names = append(names, parameter.name)
	}
	return names
}

// findSweepParameter returns the zero value if name is unknown.
func findSweepParameter(name string) sweepParameter {
	if i := slices.Index(SweepNames(), name); i >= 0 {
		return listSweepParameters()[i]
	}
	return sweepParameter{}
}

func parseNumber(text string, number *float64) (_ float64, err error) {
	if *number, err = strconv.ParseFloat(text, 64); err != nil || math.IsNaN(*number) || math.IsInf(*number, 0) {
		return 0, errors.New("the value is not a finite number")
	}
	return *number, nil
}

func parseCount(text string, count *int) (number float64, err error) {
	if _, err = parseNumber(text, &number); err != nil || number < 1 || number > math.MaxInt32 || number != math.Trunc(number) {
		return 0, errors.New("the value is not a positive integer")
	}
	*count = int(number)
	return number, nil
}

// listConditions returns a condition for each value of the sweep, or a single one if there is no sweep.
func (o Options) listConditions(signals Synthetic) (conditions []condition, err error) {
	parameter := findSweepParameter(o.Sweep.Name)
	switch valueCount := len(o.Sweep.Values); {
	case o.Sweep.Name == "" && valueCount == 0:
		return []condition{{Options: o, signals: signals}}, nil
	case parameter.set == nil:
		return nil, option.Invalid("sweep", "unknown sweep %q: choose from %s", o.Sweep.Name, text.FormatList(SweepNames()))
	case valueCount == 0 || valueCount > maxSweepValues:
		return nil, option.Invalid("sweep", "the sweep of %s has %d values: it needs from 1 to %d, as in %[1]s=V1,V2", o.Sweep.Name, valueCount, maxSweepValues)
	}
	for _, valueText := range o.Sweep.Values {
		next := condition{Options: o, signals: signals}
		if next.value, err = parameter.set(&next, valueText); err == nil {
			_, err = next.listCandidates(true)
		}
		if slices.ContainsFunc(conditions, func(c condition) bool { return c.value == next.value }) {
			err = cmp.Or(err, errors.New("the value is repeated"))
		}
		if err = cmp.Or(err, next.signals.validateDisturbances()); err != nil {
			return nil, option.Invalid("sweep", "at %s=%s, %w", o.Sweep.Name, valueText, err)
		}
		conditions = append(conditions, next)
	}
	return conditions, nil
}

// validateSweptSignals reports a value of the sweep at which signals cannot be generated.
func (o Options) validateSweptSignals(signals Synthetic) error {
	conditions, err := o.listConditions(signals)
	for _, c := range conditions {
		if err := c.signals.Validate(); err != nil {
			return option.Invalid("sweep", "%w", c.wrapError(err))
		}
	}
	return err
}

// wrapError adds the swept value, if any, to err.
func (c condition) wrapError(err error) error {
	if c.value == nil {
		return err
	}
	return fmt.Errorf("at %s, %w", formatSweepPoint(c.Sweep.Name, c.value), err)
}

func formatSweepPoint(name string, value any) string { return name + "=" + formatSweepValue(value) }

// formatSweepValue formats a value of [Row.Sweep] as it would be typed. It is empty for nil.
func formatSweepValue(value any) string {
	if number, isNumber := value.(float64); isNumber {
		return strconv.FormatFloat(number, 'g', 10, 64)
	}
	name, _ := value.(string)
	return name
}

// mergeSweep concatenates the results at each condition. The fields that describe one trial are those of the last condition.
func mergeSweep(conditions []condition, results []*Result) *Result {
	merged := *results[len(results)-1]
	if merged.Sweep = conditions[0].Sweep.Name; merged.Sweep == "" {
		return &merged
	}
	merged.Rows, merged.Files = nil, nil
	var labels []string
	var notes, warnings [][]string
	for k, result := range results {
		point := map[string]any{merged.Sweep: conditions[k].value}
		for i := range result.Rows {
			result.Rows[i].Sweep = point
		}
		for i := range result.Files {
			result.Files[i].Sweep = point
		}
		merged.Rows, merged.Files = append(merged.Rows, result.Rows...), append(merged.Files, result.Files...)
		labels, notes, warnings = append(labels, formatSweepPoint(merged.Sweep, conditions[k].value)), append(notes, result.Notes), append(warnings, result.Warnings)
		merged.Unreliable = merged.Unreliable && result.Unreliable
		if result.CramerRaoSIR != merged.CramerRaoSIR {
			merged.CramerRaoSIR = newUndefinedDecibels()
		}
	}
	merged.Notes, merged.Warnings = mergeMessages(labels, notes), mergeMessages(labels, warnings)
	return &merged
}

// mergeMessages returns once each message that all lists have, and every other one after the label of its list.
func mergeMessages(labels []string, lists [][]string) (merged []string) {
	for k, messages := range lists {
		for _, message := range messages {
			if slices.ContainsFunc(lists, func(list []string) bool { return !slices.Contains(list, message) }) {
				text.Appendf(&merged, "at %s, %s", labels[k], message)
			} else if k == 0 {
				merged = append(merged, message)
			}
		}
	}
	return merged
}

// FormatSweepPoint formats [Row.Sweep] as NAME=VALUE. It is empty without a sweep.
func (c *Result) FormatSweepPoint(point map[string]any) string {
	if c.Sweep == "" {
		return ""
	}
	return formatSweepPoint(c.Sweep, point[c.Sweep])
}

// SweepLabel names the swept parameter, with its unit.
func (c *Result) SweepLabel() string { return findSweepParameter(c.Sweep).label }

// SplitRows returns the rows at each value of the sweep. Without a sweep, all are one group.
func (c *Result) SplitRows() (groups [][]Row) {
	start := 0
	for end := 1; end <= len(c.Rows); end++ {
		if end == len(c.Rows) || c.Rows[end].Sweep[c.Sweep] != c.Rows[start].Sweep[c.Sweep] {
			groups, start = append(groups, c.Rows[start:end]), end
		}
	}
	return groups
}
