package ffmpeg

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/internal/format"
)

var (
	audioExtensions = []string{".mp3", ".m4a", ".aac", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".aifc", ".caf", ".w64", ".wma", ".mka", ".amr", ".wv"}
	videoExtensions = []string{".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".mxf", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".flv"}
)

// demuxers lists the demuxers that ffmpeg may use. It omits playlists and scripts, which open other files.
const demuxers = "mp3,aac,mov,ogg,aiff,caf,w64,wav,asf,matroska,amr,wv,avi,mxf,mpeg,mpegts,flv"

const (
	programStreamSignature = "\x00\x00\x01\xBA" // MPEG
	w64Signature           = "riff\x2E\x91\xCF\x11"
	asfSignature           = "\x30\x26\xB2\x75" // WMA and WMV
	mxfSignature           = "\x06\x0E\x2B\x34"
)

// signatures are the magic bytes at the start of a file. A question mark matches any byte.
var signatures = []string{
	"\x00???ftyp", "\x00???moov", "\x00???wide", // MP4, M4A and QuickTime
	"OggS\x00",
	"FORM????AIF",
	"caff\x00\x01",
	w64Signature,
	"RIFF????WAVE", // with compressed audio
	"RIFF????AVI ",
	"\x1A\x45\xDF\xA3", // Matroska and WebM
	asfSignature,
	mxfSignature,
	programStreamSignature,
	"FLV\x01",
	"#!AMR",
	"wvpk",
}

func detectMedia(f *format.File) bool {
	hasSignature := func(signature string) bool { return matchesSignature(f.Head, signature) }
	return slices.ContainsFunc(signatures, hasSignature) || format.ID3Size(f.Head) > 0 || hasFrameSync(f.Head) || isTransportStream(f) || isHeaderlessStream(f)
}

func matchesSignature(head []byte, signature string) bool {
	for i := range len(signature) {
		if i >= len(head) || signature[i] != '?' && signature[i] != head[i] {
			return false
		}
	}
	return true
}

// hasFrameSync reports whether head begins with the sync code of MP2, MP3 or AAC. That of MP1 is
// excluded, because it is also the UTF-16 byte-order mark.
func hasFrameSync(head []byte) bool {
	const sync, layerBits, layerOne = 0xE0, 0x06, 0x06
	return len(head) >= 2 && head[0] == 0xFF && head[1]&sync == sync && head[1]&layerBits != layerOne
}

// isTransportStream reports whether f begins with MPEG transport packets, with or without the timestamps of M2TS.
func isTransportStream(f *format.File) bool {
	const syncByte, packetBytes, packetCount = 0x47, 188, 8
	head := make([]byte, packetCount*(packetBytes+4))
	if !slices.Contains(f.Head, 0) || format.ReadFull(f.Source, head, 0) != nil { // a read error recurs when the file is parsed
		return false
	}
	return slices.ContainsFunc([]int{0, 4}, func(timestampBytes int) bool {
		for k := range packetCount {
			if head[k*(packetBytes+timestampBytes)+timestampBytes] != syncByte {
				return false
			}
		}
		return true
	})
}

// isHeaderlessStream identifies a binary file by its extension: a broadcast stream may begin
// at any byte, and so has no signature.
func isHeaderlessStream(f *format.File) bool {
	extension := strings.ToLower(filepath.Ext(f.Path))
	return slices.Contains(slices.Concat(audioExtensions, videoExtensions), extension) &&
		slices.ContainsFunc(f.Head, func(b byte) bool { return b < '\t' })
}
