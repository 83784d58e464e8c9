package table

import (
	"bytes"
	"math"
	"time"

	"github.com/bss/bss/internal/format"
)

func isDigit(b byte) bool { return b-'0' < 10 }

// scanNumber parses a plain decimal number at the start of text, with an error of one or two
// roundings. It returns the value, the decimal exponent of the last digit, and the length
// in bytes, which is zero if there is no number.
func scanNumber(text []byte, decimalMark byte) (v float64, lastDigitExponent, n int) {
	const maxMantissa = math.MaxInt64/10 - 1
	if len(text) == 0 {
		return 0, 0, 0
	}
	var sign uint64 // a bit and not a branch, because random signs cause branch mispredictions
	if text[0] == '-' {
		sign = 1
	}
	n = int(sign)
	if text[0] == '+' {
		n = 1
	}
	var mantissa int64
	start := n
	for ; n < len(text) && isDigit(text[n]); n++ {
		if mantissa < maxMantissa {
			mantissa = 10*mantissa + int64(text[n]-'0')
		} else {
			lastDigitExponent++
		}
	}
	if n < len(text) && text[n] == decimalMark {
		for n, start = n+1, start+1; n < len(text) && isDigit(text[n]); n++ {
			if mantissa < maxMantissa {
				mantissa, lastDigitExponent = 10*mantissa+int64(text[n]-'0'), lastDigitExponent-1
			}
		}
	}
	if n == start {
		return 0, 0, 0
	}
	if n+1 < len(text) && text[n]|0x21 == 'e' { // e, E, or Fortran's d or D
		exponent, length := scanExponent(text[n:])
		lastDigitExponent, n = lastDigitExponent+exponent, n+length
	}
	v = float64(mantissa)
	switch {
	case lastDigitExponent < 0:
		v /= math.Pow10(-lastDigitExponent)
	case mantissa != 0:
		v *= math.Pow10(lastDigitExponent)
	}
	return math.Float64frombits(math.Float64bits(v) | sign<<63), lastDigitExponent, n
}

// scanExponent parses an exponent letter and the signed integer after it. n is zero if there are no digits.
func scanExponent(text []byte) (exponent, n int) {
	start := 1
	if text[1] == '-' || text[1] == '+' {
		start++
	}
	for n = start; n < len(text) && isDigit(text[n]); n++ {
		exponent = min(10*exponent+int(text[n]-'0'), 9999)
	}
	switch {
	case n == start:
		return 0, 0
	case text[1] == '-':
		return -exponent, n
	}
	return exponent, n
}

// parseNumber parses an entire cell. In addition to the syntax of scanNumber, it accepts a
// Unicode minus sign, accounting parentheses for a negative value, and thousands separators.
func parseNumber(cell []byte, decimalMark byte) (v float64, lastDigitExponent int, ok bool) {
	if v, lastDigitExponent, n := scanNumber(cell, decimalMark); n == len(cell) {
		return v, lastDigitExponent, n > 0
	}
	var buffer [64]byte
	normalized := buffer[:0]
	if rest, ok := bytes.CutPrefix(cell, []byte("−")); ok {
		normalized, cell = append(normalized, '-'), rest
	} else if cell[0] == '-' || cell[0] == '+' {
		normalized, cell = append(normalized, cell[0]), cell[1:]
	} else if cell[0] == '(' && cell[len(cell)-1] == ')' {
		normalized, cell = append(normalized, '-'), cell[1:len(cell)-1]
	}
	leadingDigitCount := countLeadingDigits(cell)
	mayBeGrouped := leadingDigitCount >= 1 && leadingDigitCount <= 3 && cell[0] != '0'
	normalized, cell = append(normalized, cell[:leadingDigitCount]...), cell[leadingDigitCount:]
	for _, separator := range [...]string{",", ".", " ", "'", "’", "\u00a0", "\u202f", "\u2009"} {
		for mayBeGrouped && separator[0] != decimalMark && bytes.HasPrefix(cell, []byte(separator)) && countLeadingDigits(cell[len(separator):]) == 3 {
			normalized, cell = append(normalized, cell[len(separator):][:3]...), cell[len(separator)+3:]
		}
	}
	if len(normalized)+len(cell) > len(buffer) {
		return 0, 0, false
	}
	normalized = append(normalized, cell...)
	v, lastDigitExponent, n := scanNumber(normalized, decimalMark)
	return v, lastDigitExponent, n > 0 && n == len(normalized)
}

func countLeadingDigits(text []byte) (n int) {
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return n
}

// isMissingValue reports whether cell denotes a missing value.
func isMissingValue(cell []byte) bool { return isMissingValueToken(cell) || isSpreadsheetError(cell) }

// isSpreadsheetError reports whether cell is a spreadsheet error value: ##### for a column
// that is too narrow, or a code such as #REF! in any locale.
func isSpreadsheetError(cell []byte) bool {
	if len(cell) < len("#NV") || cell[0] != '#' {
		return false
	}
	return len(bytes.TrimLeft(cell, "#")) == 0 || !isDigit(cell[1]) && bytes.Equal(cell, bytes.ToUpper(cell)) &&
		(bytes.ContainsAny(cell[len(cell)-1:], "!?") || cell[1] == 'N' && (cell[2] == '/' || string(cell) == "#NV"))
}

func isMissingValueToken(cell []byte) bool {
	for _, token := range [...]string{
		"", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "nat", "null", "none", "missing", "-", "--", "–", "—", ".", "?",
		"inf", "-inf", "+inf", "infinity", "-infinity", "#div/0!", "#value!", "#num!",
	} {
		if len(cell) == len(token) && bytes.EqualFold(cell, []byte(token)) {
			return true
		}
	}
	return false
}

// parseTimestamp parses a date, a time of day or both, in seconds. The date contributes only
// if it starts with the year, because the field order of other dates is ambiguous.
func parseTimestamp(cell []byte) (seconds float64, ok bool) {
	date := cell
	if colon := bytes.IndexByte(cell, ':'); colon > 0 {
		date = bytes.TrimRight(cell[:colon], "0123456789")
		if seconds, ok = parseTimeOfDay(cell[len(date):]); !ok {
			return 0, false
		}
	}
	var dateFields [3]int
	rest, startsWithYear := date, countLeadingDigits(date) == 4
	for i := range dateFields {
		n := countLeadingDigits(rest)
		if n == 0 || n > 4 || i < 2 && (n == len(rest) || !bytes.ContainsAny(rest[n:n+1], "-/.")) {
			return seconds, ok
		}
		v, _, _ := scanNumber(rest[:n], '.')
		dateFields[i], rest = int(v), rest[min(n+1, len(rest)):]
	}
	if startsWithYear {
		seconds += float64(time.Date(dateFields[0], time.Month(dateFields[1]), dateFields[2], 0, 0, 0, 0, time.UTC).Unix())
	}
	return seconds, ok || len(rest) == 0
}

// parseTimeOfDay parses h:m, h:m:s.f or m:s.f with an optional AM or PM, and ignores a time zone.
func parseTimeOfDay(text []byte) (seconds float64, ok bool) {
	fieldCount, fraction := 0, 0.0
	for hasMoreFields := true; hasMoreFields && fieldCount < 3; fieldCount++ {
		n := countLeadingDigits(text)
		if n == 0 || fieldCount > 0 && n > 2 {
			return 0, false
		}
		v, _, _ := scanNumber(text[:n], '.')
		seconds, text = 60*seconds+v, text[n:]
		if fieldCount < 2 {
			text, hasMoreFields = bytes.CutPrefix(text, []byte(":"))
		}
	}
	if len(text) > 1 && (text[0] == '.' || text[0] == ',' || text[0] == ':') {
		fraction, _, _ = scanNumber(text, text[0])
	} else if fieldCount == 2 {
		seconds *= 60
	}
	if meridiem := bytes.TrimLeft(text, "0123456789., "); len(meridiem) >= 2 && meridiem[1]|0x20 == 'm' {
		seconds = math.Mod(seconds, format.SecondsPerDay/2)
		if meridiem[0]|0x20 == 'p' {
			seconds += format.SecondsPerDay / 2
		}
	}
	return seconds + fraction, fieldCount >= 2
}
