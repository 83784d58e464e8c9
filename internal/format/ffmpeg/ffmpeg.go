// Package ffmpeg reads compressed audio, and the audio streams of videos, by running ffmpeg.
//
// Each audio stream is decoded once into a spool. Together they are then read as one WAV file, on the
// timeline of the container: a late start and gaps are silence.
package ffmpeg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/format/wav"
	"github.com/bss/bss/internal/text"
)

// Format covers all files that ffmpeg decodes for bss. A video may have no audio, so its extension is ambiguous.
var Format = format.Format{
	Name: "media", DisplayName: "media", Extensions: audioExtensions, AmbiguousExtensions: videoExtensions, Audio: true,
	Detect: detectMedia, Parse: parseMedia,
}

var errNotInstalled = errors.New("reading this format needs ffmpeg, which is not on the PATH: " +
	"install it with 'apt install ffmpeg', 'brew install ffmpeg' or 'winget install ffmpeg'")

// maxStreamCount is the maximum number of audio streams in a file. Each takes a run of ffmpeg.
const maxStreamCount = 64

func parseMedia(ctx context.Context, f *format.File, opts format.Options) (err error) {
	d := &decoder{file: f}
	if d.program, err = exec.LookPath("ffmpeg"); err != nil {
		return errNotInstalled
	}
	var hasPath bool
	if d.path, hasPath = resolvePath(f); !hasPath {
		if err := d.copyToTempFile(ctx); err != nil {
			return err
		}
		defer d.removeTempFile()
	}
	streams, err := d.decodeStreams(ctx)
	if err != nil {
		return err
	}
	declaredBytes, actualBytes := readDeclaredSize(f), f.Source.Size()
	if f.Source, err = buildWaveFile(f, streams); err != nil {
		return err
	}
	if err := wav.Format.Parse(ctx, f, opts); err != nil {
		return err
	}
	log := streams[0].log
	f.Storage = cmp.Or(log.codec, "audio") + " decoded by ffmpeg"
	if i := slices.IndexFunc(streams, func(s *stream) bool { return s.log.firstError != "" }); i >= 0 {
		text.Appendf(&f.Warnings, "the file is corrupt, and audio may be missing; ffmpeg reports: %s", streams[i].log.firstError)
	}
	const maxPaddingSeconds = 0.5 // encoder padding that a decoder may remove, at the lowest sample rates
	if declaredSeconds := log.declaredDuration(); declaredSeconds > float64(f.Info.Frames)/f.Info.Rate+maxPaddingSeconds {
		f.WarnTruncated(int64(f.Info.Frames), int64(declaredSeconds*f.Info.Rate), "samples")
	} else if declaredBytes > actualBytes+1 { // some programs count a pad byte that they do not write
		f.WarnTruncated(actualBytes, declaredBytes, "bytes")
	}
	return nil
}

// decodeStreams decodes the first audio stream, and each other one that has its sample rate.
func (d *decoder) decodeStreams(ctx context.Context) ([]*stream, error) {
	first, err := d.decodeStream(ctx, 0)
	if err != nil {
		return nil, err
	}
	streams, streamCount := []*stream{first}, first.log.audioStreamCount
	if streamCount > maxStreamCount {
		return nil, fmt.Errorf("it has %d audio streams; the limit is %d", streamCount, maxStreamCount)
	}
	for index := 1; index < streamCount; index++ {
		switch s, err := d.decodeStream(ctx, index); {
		case errors.Is(err, errUndecodable):
			text.Appendf(&d.file.Warnings, "audio stream %d was skipped: %v", index+1, err)
		case err != nil:
			return nil, err
		case s.header.Rate != first.header.Rate || s.header.Type != first.header.Type:
			text.Appendf(&d.file.Warnings, "audio stream %d was skipped: its sample rate of %g Hz, or its sample type, differs from the first stream's", index+1, s.header.Rate)
		default:
			streams = append(streams, s)
		}
	}
	if len(streams) > 1 {
		text.Appendf(&d.file.Notes, "the channels are those of its %d audio streams, in order", len(streams))
	}
	return streams, nil
}

// resolvePath returns a path at which another process can open f. A pipe has none.
func resolvePath(f *format.File) (path string, ok bool) {
	source, _, _ := f.Source.Outer()
	if _, isRegularFile := source.(*os.File); !isRegularFile {
		return "", false
	}
	path, err := filepath.EvalSymlinks(f.Path) // /dev/stdin differs between processes
	return path, err == nil
}
