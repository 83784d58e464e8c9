package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
)

const defaultAnswer = "Use the default; no flags are needed."

// NeedsFlags reports whether a separation needs c.Recommendation to use the recommended method.
func (c *Result) NeedsFlags() bool { return c.Recommendation != "" && c.Answer != defaultAnswer }

// recommend sets c.Answer, c.Advice and c.Recommendation. readSettings are the options with which the input was read.
func (c *Result) recommend(speller option.Speller, readSettings []option.Setting) {
	best := c.Recommended()
	if best.Failed {
		c.Answer = "Every method failed, so none is recommended."
		c.Advice = c.Answer
		return
	}
	if best.Flags != "" {
		c.Recommendation = strings.TrimSpace(best.Flags + " " + speller.Spell(readSettings...))
	}
	defaultFlags := speller.Spell(option.Set("algorithm", best.Algorithm), option.Set("nonlinearity", best.Nonlinearity))
	switch otherFlags := strings.TrimPrefix(c.Recommendation, defaultFlags); {
	case best.IsDefault() && otherFlags == "":
		c.Answer = defaultAnswer
	case best.IsDefault():
		c.Answer = "Use the default method, with" + otherFlags
	default:
		c.Answer = "Use " + cmp.Or(c.Recommendation, c.Describe(best))
	}
	switch {
	case c.Sweep != "":
		c.Advice = c.describeSweep()
	case c.Unreliable && best.IsDefault() && best.Rank > 1:
		c.Advice = fmt.Sprintf("The first row is %s, but no method separates all sources, so its lead is no evidence against the default.", c.Rows[0].Title()) + c.describeFileWinners()
		return
	default:
		c.Advice = c.describeLead() + c.describeDefaultGain() + c.describeFileWinners()
	}
	gap := best.CramerRaoSIR - best.AsymptoticSIR
	if !gap.Defined() {
		gap = best.CramerRaoSIR - best.PooledSIR
	}
	if gap > 0 && c.Sweep == "" {
		c.Advice += fmt.Sprintf(" The Cramér-Rao bound leaves %v dB for any other nonlinearity to gain.", gap)
	}
	if !c.Clear() {
		c.Advice += " Even the best method leaves some sources mixed, or does not converge."
	}
}

// Recommended returns the row of the method to use: the best one, or the default if that ties with it or the ranking is unreliable.
func (c *Result) Recommended() Row {
	if i := slices.IndexFunc(c.Rows, func(r Row) bool { return r.IsDefault() && !r.Failed }); c.Unreliable && i >= 0 {
		return c.Rows[i]
	}
	if c.Sweep == "" {
		return selectWinner(c.Rows)
	}
	if findSweepParameter(c.Sweep).isData {
		return c.selectOverConditions()
	}
	// Of the values of an option that tie, the first is recommended.
	best := slices.MaxFunc(c.Rows, func(a, b Row) int { return cmp.Compare(a.Score(), b.Score()) })
	for _, rows := range c.SplitRows() {
		if float64(best.Score()-rows[0].Score()) < c.tieThresholdDB() {
			return selectWinner(rows)
		}
	}
	return best
}

// selectWinner returns the first row of a ranking, or the default if that ties with it.
func selectWinner(rows []Row) Row {
	return rows[max(0, slices.IndexFunc(rows, func(r Row) bool { return r.IsDefault() && r.Rank == 1 }))]
}

// selectOverConditions returns the best row of the method with the highest mean score over a sweep of the
// data, or of the default if that is within the tie threshold of it.
func (c *Result) selectOverConditions() Row {
	conditionCount, meanScores := len(c.SplitRows()), map[string]float64{}
	for _, row := range c.Rows {
		if !row.Failed {
			meanScores[row.Name()] += float64(row.Score()) / float64(conditionCount)
		}
	}
	computeAdjustedScore := func(r Row) float64 {
		if r.IsDefault() {
			return meanScores[r.Name()] + c.tieThresholdDB()
		}
		return meanScores[r.Name()]
	}
	return slices.MaxFunc(c.Rows, func(a, b Row) int {
		if a.Failed || b.Failed {
			return cmp.Compare(a.Score(), b.Score())
		}
		return cmp.Or(cmp.Compare(computeAdjustedScore(a), computeAdjustedScore(b)), cmp.Compare(a.Score(), b.Score()))
	})
}

// describeLead compares the winner with the other methods. Fitted nonlinearities are stages of the
// default, so their tie with it is not reported.
func (c *Result) describeLead() string {
	const maxListedTies = 4
	winner := selectWinner(c.Rows)
	rivals := slices.DeleteFunc(slices.Clone(c.Rows), func(r Row) bool {
		return r.Name() == winner.Name() || winner.IsDefault() && r.Fitted && r.Rank == 1
	})
	tiedTitles := []string{winner.Title()}
	for _, row := range rivals {
		if row.Rank == 1 {
			tiedTitles = append(tiedTitles, row.Title())
		}
	}
	switch n := len(tiedTitles); {
	case len(c.Rows) == 1:
		return fmt.Sprintf("Only %s was tried.", winner.Title())
	case len(rivals) == 0:
		return "No other method improves on the default."
	case n > maxListedTies+1:
		return fmt.Sprintf("It is a tie between %s and %d more.", strings.Join(tiedTitles[:maxListedTies], ", "), n-maxListedTies)
	case n > 1:
		return fmt.Sprintf("It is a tie between %s and %s.", strings.Join(tiedTitles[:n-1], ", "), tiedTitles[n-1])
	case rivals[0].Failed:
		return fmt.Sprintf("The only method that did not fail is %s.", winner.Title())
	}
	return fmt.Sprintf("The best is %s, %v dB ahead of %s.", winner.Title(), winner.Score()-rivals[0].Score(), rivals[0].Title())
}

// describeDefaultGain names the best method with a fixed nonlinearity, and gives the default method's SIR gain over it.
func (c *Result) describeDefaultGain() string {
	defaultIndex, fixedIndex := slices.IndexFunc(c.Rows, Row.IsDefault), slices.IndexFunc(c.Rows, func(r Row) bool { return !r.Fitted })
	if defaultIndex < 0 || fixedIndex < 0 || c.Rows[defaultIndex].Failed || c.Rows[fixedIndex].Failed {
		return ""
	}
	fixed, gain := c.Rows[fixedIndex], c.Rows[defaultIndex].Score()-c.Rows[fixedIndex].Score()
	description := fmt.Sprintf(" The best algorithm with a fixed nonlinearity is %s, at %v dB. The default fits a nonlinearity to each source, ", c.Describe(fixed), fixed.Score())
	switch {
	case c.Rows[defaultIndex].Rank == fixed.Rank:
		return description + "which adds nothing here."
	case gain < 0:
		return description + fmt.Sprintf("and is %v dB worse here.", -gain)
	}
	return description + fmt.Sprintf("which adds %v dB.", gain)
}

// describeFileWinners counts the recordings of a directory on which the overall winner is also the winner.
func (c *Result) describeFileWinners() string {
	if len(c.Files) == 0 {
		return ""
	}
	winner, winCount := selectWinner(c.Rows), 0
	for _, file := range c.Files {
		if slices.Contains(file.Tied, winner.Name()) {
			winCount++
		}
	}
	return fmt.Sprintf(" On %d of %s, %s is the best or ties with it.", winCount, text.FormatCount(c.Trials, "recording"), winner.Title())
}

// describeSweep names the winner at each value of the sweep.
func (c *Result) describeSweep() string {
	var parts []string
	for _, rows := range c.SplitRows() {
		winner := selectWinner(rows)
		outcome := fmt.Sprintf("%s with %v dB", winner.Title(), winner.Score())
		if winner.Failed {
			outcome = "none"
		}
		parts = append(parts, fmt.Sprintf("at %s, %s", formatSweepValue(winner.Sweep[c.Sweep]), outcome))
	}
	return fmt.Sprintf("The best method by %s: %s.", c.Sweep, strings.Join(parts, "; "))
}
