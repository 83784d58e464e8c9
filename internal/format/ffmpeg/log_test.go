package ffmpeg

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/bss/bss/internal/format"
)

func FuzzLog(f *testing.F) {
	f.Add([]byte("[info] Input #0, mp3\n[info]   Stream #0:0: Audio: mp3, 8000 Hz\r\n[mp3 @ 0x1] [error] Header missing\n"), 20)
	f.Fuzz(func(t *testing.T, text []byte, splitIndex int) {
		var whole, chunked logParser
		splitIndex = min(max(splitIndex, 0), len(text))
		_, _ = whole.Write(text) // it never fails
		_, _ = chunked.Write(text[:splitIndex])
		_, _ = chunked.Write(text[splitIndex:])
		if whole.audioStreamCount != chunked.audioStreamCount || whole.maxChannelCount != chunked.maxChannelCount || whole.firstError != chunked.firstError || strings.Contains(whole.firstError+whole.codec, "\n") {
			t.Errorf("read whole: %+v; in chunks: %+v", whole, chunked)
		}
		file := &format.File{Path: "x.mp3", Head: text, Source: io.NewSectionReader(bytes.NewReader(text), 0, int64(len(text)))}
		detectMedia(file)
		readDeclaredSize(file)
	})
}
