package format

import "slices"

// ID3HeaderSize is the number of bytes that ID3Size needs.
const ID3HeaderSize = 10

// ID3Size returns the total size in bytes of the ID3v2 tag at the start of head, or zero if there is none.
func ID3Size(head []byte) int64 {
	if len(head) < ID3HeaderSize || string(head[:3]) != "ID3" || head[3] < 2 || head[3] > 4 || slices.Max(head[6:10]) >= 0x80 {
		return 0
	}
	size := ID3HeaderSize + (int64(head[6])<<21 | int64(head[7])<<14 | int64(head[8])<<7 | int64(head[9]))
	const footerFlag = 0x10
	if head[5]&footerFlag != 0 {
		size += ID3HeaderSize
	}
	return size
}
