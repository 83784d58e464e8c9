package ffmpeg

import (
	"encoding/binary"
	"math"

	"github.com/bss/bss/internal/format"
)

// readDeclaredSize returns the minimum size in bytes that the header of f declares, or zero if it declares none.
// ffmpeg reads these containers up to a truncation without reporting it.
func readDeclaredSize(f *format.File) int64 {
	head := append(f.Head[:len(f.Head):len(f.Head)], make([]byte, 128)...) // so that a short file has zeros in every field
	var size uint64
	switch {
	case matchesSignature(head, "RIFF"):
		size = uint64(binary.LittleEndian.Uint32(head[4:])) + 8
	case matchesSignature(head, "FORM"):
		size = uint64(binary.BigEndian.Uint32(head[4:])) + 8
	case matchesSignature(head, w64Signature):
		size = binary.LittleEndian.Uint64(head[16:])
	case matchesSignature(head, asfSignature) && matchesSignature(head[30:], "\xA1\xDC\xAB\x8C"): // File Properties is the first object
		size = binary.LittleEndian.Uint64(head[70:])
	case matchesSignature(head, mxfSignature): // the header partition pack of SMPTE 377 has the offset of the footer
		const keyBytes, footerFieldOffset, longFormFlag = 16, 24, 0x80
		valueOffset := keyBytes + 1
		if head[keyBytes]&longFormFlag != 0 {
			valueOffset += int(head[keyBytes] & 0x0F)
		}
		size = binary.BigEndian.Uint64(head[valueOffset+footerFieldOffset:])
	}
	// A program that writes to a pipe declares a size near the limit of a signed or unsigned field.
	const placeholderTolerance = 1 << 20
	isNear := func(limit uint64) bool { return size+placeholderTolerance-limit < 2*placeholderTolerance }
	if isNear(math.MaxInt32) || isNear(math.MaxUint32) || size > 1<<60 {
		return 0
	}
	return int64(size)
}
