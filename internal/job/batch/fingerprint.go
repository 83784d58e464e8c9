package batch

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/bss/bss/internal/sidecar"
)

// fingerprint identifies the content of a file.
type fingerprint struct {
	Size     int64  `json:"size"`
	Checksum string `json:"checksum"`
}

var bufferPool = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// computeFingerprint reads the file at path. The checksum is CRC-32C followed by CRC-32: both are
// hardware-accelerated, and together they miss an accidental change with probability 2^-64.
func computeFingerprint(ctx context.Context, path string) (result fingerprint, err error) {
	f, err := os.Open(path)
	if err != nil {
		return result, err
	}
	defer func() { _ = f.Close() }() // read-only
	buffer := bufferPool.Get().(*[64 << 10]byte)
	defer bufferPool.Put(buffer)
	var crcCastagnoli, crcIEEE uint32
	for table := crc32.MakeTable(crc32.Castagnoli); ctx.Err() == nil; {
		n, err := f.Read(buffer[:])
		crcCastagnoli, crcIEEE = crc32.Update(crcCastagnoli, table, buffer[:n]), crc32.Update(crcIEEE, crc32.IEEETable, buffer[:n])
		result.Size += int64(n)
		if err == io.EOF {
			result.Checksum = fmt.Sprintf("%08x%08x", crcCastagnoli, crcIEEE)
			return result, nil
		} else if err != nil {
			return result, err
		}
	}
	return result, ctx.Err()
}

// computeSidecarFingerprints returns the fingerprints of sidecarPaths, which are relative to the directory of file, and of any
// BIDS sidecars that file has now. An unreadable one is omitted, so file is processed again, which reports the error.
func computeSidecarFingerprints(ctx context.Context, file File, sidecarPaths []string) map[string]fingerprint {
	for _, path := range sidecar.FindTables(file.Path) {
		sidecarPaths = append(sidecarPaths, file.makeRelative(path))
	}
	slices.Sort(sidecarPaths)
	fingerprints := map[string]fingerprint{}
	for _, name := range slices.Compact(sidecarPaths) {
		path := filepath.Join(filepath.Dir(file.Path), filepath.FromSlash(name))
		if stat, err := os.Stat(path); err != nil || !stat.Mode().IsRegular() {
			continue
		}
		if result, err := computeFingerprint(ctx, path); err == nil {
			fingerprints[name] = result
		}
	}
	return fingerprints
}

// makeRelative returns path relative to the directory of f.
func (f File) makeRelative(path string) string {
	return makeRelative(filepath.Dir(f.absolutePath), makeAbsolute(path))
}
