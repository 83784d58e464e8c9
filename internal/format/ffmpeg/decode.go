package ffmpeg

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/format/wav"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/internal/text"
)

// timelineFilter logs the first frame of each configuration of the stream, and follows its timestamps: it fills a
// gap of over 40 ms, which is a video frame, with silence. Timestamps jitter by less than that.
const timelineFilter = `asplit[audio][probe];[probe]aselect=eq(n\,0),ashowinfo,anullsink;[audio]aresample=async=1:min_hard_comp=0.04`

// maxConvertedChannels is the most that ffmpeg can resample or convert to another sample type.
const maxConvertedChannels = 64

var errUndecodable = errors.New("ffmpeg cannot decode it")

// decoder runs ffmpeg on one file.
type decoder struct {
	file          *format.File
	program, path string
	tempFile      *os.File // a copy of a pipe, or nil
}

// stream is one decoded audio stream.
type stream struct {
	header  wav.Header
	samples *spool.Bytes
	log     *logParser
}

// copyToTempFile copies a pipe to a file, because ffmpeg must seek in many containers. Where an open file can be
// unlinked, ffmpeg gets it as standard input, so that a killed process leaves no copy of the recording.
func (d *decoder) copyToTempFile(ctx context.Context) (err error) {
	if d.tempFile, err = os.CreateTemp("", "bss-"); err != nil {
		return err
	}
	if d.path = d.tempFile.Name(); os.Remove(d.path) == nil {
		d.path = "/dev/stdin"
	}
	if err = format.CopyContext(ctx, d.tempFile, d.file.SectionFrom(0)); err != nil {
		d.removeTempFile()
	}
	return err
}

func (d *decoder) removeTempFile() {
	_, _ = d.tempFile.Close(), os.Remove(d.tempFile.Name()) // the decoded audio does not depend on it, and it may be unlinked already
}

// decodeStream decodes the audio stream at index.
func (d *decoder) decodeStream(ctx context.Context, index int) (*stream, error) {
	// In MPEG streams ffmpeg counts time from the first stream that is in use, so the picture is put to use.
	isMPEG := isTransportStream(d.file) || matchesSignature(d.file.Head, programStreamSignature) ||
		slices.Contains([]string{".ts", ".mts", ".m2ts"}, strings.ToLower(filepath.Ext(d.file.Path)))
	asFloat := []string{"-af", timelineFilter, "-codec:a", "pcm_f32le"}
	s, err := d.run(ctx, index, isMPEG, asFloat)
	switch log := s.log; {
	case errors.Is(err, errUndecodable) && log.maxListedChannelCount > maxConvertedChannels:
		for _, codec := range []string{"pcm_s16le", "pcm_s32le", "pcm_f32le", "pcm_f64le", "pcm_u8"} { // one needs no conversion
			if s, err := d.run(ctx, index, isMPEG, []string{"-codec:a", codec}); !errors.Is(err, errUndecodable) {
				return s, err
			}
		}
		return nil, fmt.Errorf("%w: it has %d channels, and over %d must be uncompressed", errUndecodable, log.maxListedChannelCount, maxConvertedChannels)
	case err == nil && log.minChannelCount < log.maxChannelCount:
		text.Appendf(&d.file.Warnings, "the channel count changes between %d and %d; the parts with fewer channels are upmixed", log.minChannelCount, log.maxChannelCount)
		if s.header.ChannelCount < log.maxChannelCount {
			return d.run(ctx, index, isMPEG, append(asFloat, "-ac", strconv.Itoa(log.maxChannelCount)))
		}
	}
	return s, err
}

// run runs ffmpeg once, with outputArgs for the audio stream at index. The stream is never nil.
func (d *decoder) run(ctx context.Context, index int, usesVideo bool, outputArgs []string) (*stream, error) {
	s := &stream{samples: d.file.NewSpool(), log: &logParser{input: "file:" + d.path}}
	selection := []string{"-map", fmt.Sprint("0:a:", index)}
	args := slices.Concat(
		[]string{"-nostdin", "-hide_banner", "-nostats", "-loglevel", "level+info", "-protocol_whitelist", "file", "-format_whitelist", demuxers, "-i", s.log.input},
		selection, outputArgs, []string{"-f", "wav", "pipe:1"})
	if usesVideo {
		args = append(args, "-map", "0:v?", "-map", "0:a", "-codec", "copy", "-t", "0", "-f", "null", "-")
	}
	processCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := exec.CommandContext(processCtx, d.program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "AV_LOG_FORCE_NOCOLOR=1"), s.log
	if d.tempFile != nil {
		if _, err := d.tempFile.Seek(0, io.SeekStart); err != nil {
			return s, err
		}
		cmd.Stdin = d.tempFile
	}
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return s, fmt.Errorf("cannot run ffmpeg: %w", err)
	}
	readErr := s.readFrom(ctx, bufio.NewReader(output))
	if readErr != nil {
		cancel()
	}
	switch err := cmd.Wait(); {
	case ctx.Err() != nil:
		return s, ctx.Err()
	case readErr != nil:
		return s, readErr
	case s.log.opened && s.log.audioStreamCount == 0:
		return s, &format.MismatchError{Reason: "it has no audio stream"}
	case err != nil:
		return s, fmt.Errorf("%w: %s", errUndecodable, cmp.Or(s.log.firstError, err.Error()))
	case s.header.ChannelCount == 0:
		return s, fmt.Errorf("%w: %s", errUndecodable, cmp.Or(s.log.firstError, "it gives no samples"))
	}
	return s, nil
}

// readFrom stores ffmpeg's output. If that is empty, the header stays zero.
func (s *stream) readFrom(ctx context.Context, r *bufio.Reader) (err error) {
	if _, err := r.Peek(1); errors.Is(err, io.EOF) {
		return nil
	}
	if s.header, err = wav.ReadHeader(r); err != nil {
		return err
	}
	return format.CopyContext(ctx, s.samples, r)
}
