package table

import (
	"bytes"
	"regexp"
	"sync"

	"github.com/bss/bss/internal/format"
)

// ratePattern matches a sample rate key and its value, with an optional unit before or after the
// value. A bare "rate" must start its line, to exclude a heart rate or a baud rate.
var ratePattern = sync.OnceValue(func() *regexp.Regexp {
	const (
		namePattern   = `(?:\b(?:sampl(?:e|ing)[ _-]?(?:rate|freq(?:uency)?)|sampling|srate|sfreq|fs|abtastrate)|^[\W]*rate)`
		unitPattern   = `(k?)(?:hz|sps|s/s|samples)`
		numberPattern = `(\d+(?:[.,]\d+)*(?:e[-+]?\d+)?)`
	)
	return regexp.MustCompile(`(?i)` + namePattern + `(?:[ _(\[]*` + unitPattern + `[)\]]?)?[\s"':=,;|]*(?:eeg_)?` + numberPattern + `(?:\s*(` + unitPattern + `)|(\s*(?:ms|us|µs|s)\b))?`)
})

// declaredRate is a sample rate declared in the lines above a table.
type declaredRate struct {
	rateHz     float64 // zero if there is no declaration, or if declarations conflict
	lineNumber int
}

func (t *layout) findRate(precedingLines []line) (declared declaredRate) {
	for _, l := range precedingLines {
		if l.number == t.headerLine {
			continue
		}
		for _, match := range ratePattern().FindAllSubmatch(l.content(), -1) {
			leadingKilo, number, unit, trailingKilo, intervalUnit := match[1], match[2], match[3], match[4], match[5]
			if t.separator == ',' && unit == nil {
				number, _, _ = bytes.Cut(number, []byte(","))
			}
			rateHz, _, ok := parseNumber(number, t.decimalMark)
			if !ok {
				rateHz, _, ok = parseNumber(number, '.'+','-t.decimalMark)
			}
			if len(leadingKilo)+len(trailingKilo) > 0 {
				rateHz *= 1000
			}
			switch {
			case !ok || intervalUnit != nil || rateHz == 0 || !format.IsFinite(rateHz):
			case declared.rateHz == 0:
				declared = declaredRate{rateHz, l.number}
			case declared.rateHz != rateHz:
				return declaredRate{}
			}
		}
	}
	return declared
}
