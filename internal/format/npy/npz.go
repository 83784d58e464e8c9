package npy

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/flate"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/series"
)

// Archive is NPZ: a ZIP archive of NPY files, as numpy.savez and numpy.savez_compressed write it.
var Archive = format.Format{
	Name: "npz", DisplayName: "NPZ", AmbiguousExtensions: []string{".npz"},
	Detect: func(f *format.File) bool {
		return bytes.HasPrefix(f.Head, []byte("PK\x03\x04")) && bytes.Contains(f.Head, []byte(".npy"))
	},
	Parse: parseArchive,
}

const maxMemberCount = 1000

// archiveContent is the chosen array of an archive.
type archiveContent struct {
	*content
	archive *zip.Reader
	member  *zip.File
	source  *io.SectionReader // the member's NPY file
}

func parseArchive(ctx context.Context, f *format.File, opts format.Options) error {
	archive, err := zip.NewReader(f.Source, f.Source.Size())
	if err != nil {
		return fmt.Errorf("the archive is truncated or corrupt: %w", err)
	}
	archive.RegisterDecompressor(zip.Deflate, flate.NewReader) // faster than the standard library's
	if len(archive.File) > maxMemberCount {
		return fmt.Errorf("the archive has %d members; the limit is %d", len(archive.File), maxMemberCount)
	}
	var arrays []format.NamedArray
	var members []*zip.File
	var scalars []float64
	for _, member := range archive.File {
		shape, firstValue, isReal, err := peekMember(member)
		if err != nil {
			return fmt.Errorf("its member %q: %w", member.Name, err)
		}
		if isReal {
			arrays = append(arrays, format.NamedArray{Name: strings.TrimSuffix(member.Name, ".npy"), Shape: shape})
			members, scalars = append(members, member), append(scalars, firstValue)
		}
	}
	index, err := f.ChooseArray(arrays, opts)
	if err != nil {
		return err
	}
	c := &archiveContent{archive: archive, member: members[index]}
	if c.source, err = openMember(ctx, f, c.member); err != nil {
		return fmt.Errorf("its member %q: %w", c.member.Name, err)
	}
	archiveSource := f.Source
	f.Source = c.source
	if err := parseFile(ctx, f, opts); err != nil {
		return fmt.Errorf("its array %q: %w", arrays[index].Name, err)
	}
	c.content, f.Content, f.Source = f.Content.(*content), c, archiveSource
	if i := format.FindRateArray(arrays); i >= 0 {
		f.SetRateFromArray(arrays[i].Name, scalars[i])
	}
	return nil
}

// peekMember reads the start of a member. isReal is false unless that is an array of real numbers.
func peekMember(member *zip.File) (shape []int, firstValue float64, isReal bool, err error) {
	const maxPeekBytes = 4096 // the header of a numeric array takes 128
	r, err := member.Open()
	if err != nil {
		return nil, 0, false, err
	}
	head, err := io.ReadAll(io.LimitReader(r, maxPeekBytes))
	if err = errors.Join(err, r.Close()); err != nil || !bytes.HasPrefix(head, []byte(magic)) {
		return nil, 0, false, err
	}
	h, err := readHeader(io.NewSectionReader(bytes.NewReader(head), 0, int64(len(head))))
	if err != nil && !errors.Is(err, errScalar) { // text, objects, complex numbers or too many axes
		return nil, 0, false, nil
	}
	if values := head[h.dataOffset:]; len(values) >= h.sampleType.Size {
		firstValue = h.sampleType.DecodeValue(values)
	}
	return h.shape, firstValue, true, nil
}

// openMember returns the bytes of a member: in place if it is stored, and otherwise decompressed into a spool.
func openMember(ctx context.Context, f *format.File, member *zip.File) (*io.SectionReader, error) {
	if member.Method == zip.Store {
		offset, err := member.DataOffset()
		return io.NewSectionReader(f.Source, offset, int64(min(member.UncompressedSize64, uint64(max(0, f.Source.Size()-offset))))), err
	}
	if limit := format.MaxInflatedBytes(f.Source.Size()); member.UncompressedSize64 > uint64(limit) {
		return nil, fmt.Errorf("it inflates to %d bytes; the limit for a file of this size is %d", member.UncompressedSize64, limit)
	}
	r, err := member.Open()
	if err != nil {
		return nil, err
	}
	inflated := f.NewSpool()
	err = errors.Join(format.CopyContext(ctx, inflated, r), r.Close())
	return io.NewSectionReader(inflated, 0, inflated.Size()), err
}

// Subtract writes the archive with delta subtracted from the chosen array. The other members are copied.
func (c *archiveContent) Subtract(ctx context.Context, w io.Writer, f *format.File, delta series.Reader) (notes []string, err error) {
	out, memberFile := zip.NewWriter(w), *f
	memberFile.Source = c.source
	for _, member := range c.archive.File {
		if member != c.member {
			if err := cmp.Or(ctx.Err(), out.Copy(member)); err != nil {
				return nil, err
			}
			continue
		}
		memberWriter, err := out.CreateHeader(&zip.FileHeader{Name: member.Name, Method: member.Method, Modified: member.Modified})
		if err == nil {
			notes, err = c.content.Subtract(ctx, memberWriter, &memberFile, delta)
		}
		if err != nil {
			return nil, err
		}
	}
	return notes, out.Close()
}
