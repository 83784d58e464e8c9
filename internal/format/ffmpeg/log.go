package ffmpeg

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/format"
)

// maxLineBytes is the length at which a log line is truncated.
const maxLineBytes = 4096

// logParser parses ffmpeg's standard error, in which each line has its log level in brackets.
type logParser struct {
	input string // the input URL passed to ffmpeg

	opened                bool // the input's streams have been listed
	maxListedChannelCount int  // of the streams that have no named layout
	audioStreamCount      int
	codec                 string // of the first audio stream
	firstError            string

	streamCount         int     // streams of any type, except cover art
	duration            float64 // of the longest stream, in seconds
	isDurationEstimated bool    // ffmpeg estimated it from the bit rate

	// These come from the filter ashowinfo, which logs the first frame of each configuration of the decoded stream.
	startSeconds                     float64 // relative to the start of the file
	minChannelCount, maxChannelCount int

	line           []byte
	inInputSection bool
}

// declaredDuration returns the audio duration in seconds if the file declares it, or else zero.
func (l *logParser) declaredDuration() float64 {
	if l.isDurationEstimated || l.streamCount != 1 {
		return 0
	}
	return l.duration
}

func (l *logParser) Write(p []byte) (int, error) {
	for fragment := range bytes.Lines(p) {
		l.line = append(l.line, fragment[:min(len(fragment), maxLineBytes-len(l.line))]...)
		if fragment[len(fragment)-1] == '\n' {
			l.parseLine(string(l.line))
			l.line = l.line[:0]
		}
	}
	return len(p), nil
}

func (l *logParser) parseLine(line string) {
	if strings.HasPrefix(line, "[Parsed_ashowinfo") {
		l.parseFrameLine(line)
		return
	}
	if info, ok := strings.CutPrefix(line, "[info] "); ok {
		l.parseInfoLine(info)
		return
	}
	l.isDurationEstimated = l.isDurationEstimated || strings.Contains(line, "[warning] Estimating duration")
	for _, level := range []string{"[error] ", "[fatal] "} {
		if _, message, ok := strings.Cut(line, level); ok && l.firstError == "" {
			l.firstError = format.SanitizeLine([]byte(strings.TrimPrefix(message, l.input+": ")))
		}
	}
}

// parseFrameLine parses a line such as "n:0 pts:24000 pts_time:0.5 fmt:fltp channels:2 chlayout:stereo".
func (l *logParser) parseFrameLine(line string) {
	var seconds float64
	for field := range strings.FieldsSeq(line) {
		key, value, _ := strings.Cut(field, ":")
		switch number, err := strconv.ParseFloat(value, 64); {
		case err != nil || !format.IsFinite(number):
		case key == "pts_time":
			seconds = number
		case key == "channels" && l.maxChannelCount == 0:
			l.startSeconds, l.minChannelCount, l.maxChannelCount = seconds, int(number), int(number)
		case key == "channels":
			l.minChannelCount, l.maxChannelCount = min(l.minChannelCount, int(number)), max(l.maxChannelCount, int(number))
		}
	}
}

// parseInfoLine parses the description of the input, with lines such as "Stream #0:1(eng): Audio: aac (LC), 48000 Hz".
func (l *logParser) parseInfoLine(line string) {
	switch {
	case strings.HasPrefix(line, "Input #0"):
		l.opened, l.inInputSection = true, true
	case strings.HasPrefix(line, "Stream mapping"), strings.HasPrefix(line, "Output #"):
		l.inInputSection = false
	case !l.inInputSection:
	case strings.HasPrefix(line, "  Duration: "):
		var hours, minutes, seconds float64
		if _, err := fmt.Sscanf(line, "  Duration: %f:%f:%f", &hours, &minutes, &seconds); err == nil {
			l.duration = 3600*hours + 60*minutes + seconds
		}
	case strings.HasPrefix(strings.TrimSpace(line), "Stream #0:") && !strings.Contains(line, "(attached pic)"):
		l.streamCount++
		if _, description, ok := strings.Cut(line, ": Audio: "); ok {
			if before, _, ok := strings.Cut(description, " channels"); ok {
				count, _ := strconv.Atoi(before[strings.LastIndex(before, " ")+1:]) // zero if it is not a count
				l.maxListedChannelCount = max(l.maxListedChannelCount, count)
			}
			codec, _, _ := strings.Cut(format.SanitizeLine([]byte(description)), " ")
			l.audioStreamCount, l.codec = l.audioStreamCount+1, cmp.Or(l.codec, strings.TrimSuffix(codec, ","))
		}
	}
}
