package audio_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/series"
)

func TestEncoderAndDecoderRoundTripWithoutAllocating(t *testing.T) {
	s := GenerateNoise(2, 3, 1000, 0.9)
	for _, raw := range []audio.Raw{"", audio.F32LE, audio.S16LE} {
		var pipe bytes.Buffer
		pipe.Grow(1 << 16)
		stream := audio.Stream{Raw: raw, Channels: 3, Rate: 200}
		encoder, err := audio.NewEncoder(&pipe, stream)
		Must(t, err)
		position := 0
		if n := testing.AllocsPerRun(9, func() { Must(t, encoder.Write(s.Slice(position, position+100))); position += 100 }); n > 0 {
			t.Errorf("%q: Write allocates %g times", raw, n)
		}
		pipe.WriteByte(0)
		decoder, err := audio.NewDecoder(&pipe, stream)
		Must(t, err)
		got := series.NewBlock(3, 1200)
		position = 0
		if n := testing.AllocsPerRun(3, func() {
			n, err := decoder.Read(got.Slice(position, position+300))
			Must(t, err)
			position += n
		}); n > 0 {
			t.Errorf("%q: Read allocates %g times", raw, n)
		}
		if _, err := decoder.Read(got); !errors.Is(err, io.EOF) || !decoder.Truncated || decoder.Stream != stream {
			t.Errorf("%q: ended with %v as %+v, truncated %v", raw, err, decoder.Stream, decoder.Truncated)
		}
		AssertClose(t, ReadValues(t, series.Signal{Block: got.Slice(0, position)}), ReadValues(t, s), 0.5/32768)
	}
}

func TestEncoderCountsClippingAndUpdatesHeader(t *testing.T) {
	overRange := series.FromRows([]float64{3, -3, math.NaN()})
	var pipe bytes.Buffer
	encoder, err := audio.NewEncoder(&pipe, audio.Stream{Raw: audio.S16LE, Channels: 1, Rate: 8000})
	Must(t, errors.Join(err, encoder.Write(overRange)))
	if expected := PackFields(LE, []int16{32767, -32768, 0}); encoder.Clipped != 2 || !bytes.Equal(pipe.Bytes(), expected) {
		t.Errorf("wrote %v and counted %d clipped samples, expected 2", pipe.Bytes(), encoder.Clipped)
	}
	w, err := os.Create(filepath.Join(t.TempDir(), "x.wav"))
	Must(t, err)
	encoder, err = audio.NewEncoder(w, audio.Stream{Channels: 1, Rate: 8000})
	Must(t, errors.Join(err, encoder.Write(overRange), encoder.Close(), w.Close()))
	expected, _ := WriteToBytes(t, series.Signal{Block: overRange, Rate: 8000}, audio.WriteOptions{Format: audio.WAV})
	if got, _ := os.ReadFile(w.Name()); !bytes.Equal(got, expected) {
		t.Errorf("wrote %q, expected %q", got, expected)
	}
}
