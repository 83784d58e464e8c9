package audio_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/series"
)

func ExampleOpen() {
	ctx := context.Background()
	f, err := audio.Open(ctx, "testdata/eeg.csv", audio.Options{Exclude: []string{"EOG*"}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	x, err := series.Load(ctx, f) // or f.ReadAt, a block at a time
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(f.Format, f.Info().Names(), "at", x.Rate, "Hz")
	fmt.Println(x.Row(0))
	// Output:
	// csv [Fp1 Cz] at 250 Hz
	// [1.25 41.75 -3.5 0.25]
}

func ExampleWrite() {
	overRange := series.Signal{Block: series.FromRows([]float64{0, 2, -1, 0.5}), Rate: 8000, Audio: true}
	var file bytes.Buffer
	notes, err := audio.Write(context.Background(), &file, overRange, audio.WriteOptions{Format: audio.WAV, Encoding: audio.PCM16})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(file.Len(), "bytes;", notes[0])
	// Output: 52 bytes; applied a gain of -6.02 dB, because the signal would clip at 16 bits
}

// Only the samples that change are rewritten.
func ExampleFile_Subtract() {
	ctx := context.Background()
	f, err := audio.Open(ctx, "testdata/eeg.csv", audio.Options{Include: []string{"Fp1"}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	blink := series.Signal{Block: series.FromRows([]float64{0, 40, 0, 0})}
	if _, err := f.Subtract(ctx, os.Stdout, blink); err != nil {
		log.Fatal(err)
	}
	// Output:
	// # made-up values
	// Time (ms);Fp1;Cz;EOG1
	// 0;1,25;0,50;2,00
	// 4;1,75;-1,25;96,50
	// 8;-3,50;2,75;4,25
	// 12;0,25;-0,50;1,75
}

// A filter between two pipes, here from raw 16-bit samples to raw floats.
func Example_pipe() {
	in, out := bytes.NewReader(make([]byte, 1000*2*2)), new(bytes.Buffer) // or os.Stdin and os.Stdout
	decoder, err := audio.NewDecoder(in, audio.Stream{Raw: audio.S16LE, Channels: 2, Rate: 48000})
	if err != nil {
		log.Fatal(err)
	}
	encoder, err := audio.NewEncoder(out, audio.Stream{Raw: audio.F32LE, Channels: decoder.Channels, Rate: decoder.Rate})
	if err != nil {
		log.Fatal(err)
	}
	block := series.NewBlock(decoder.Channels, 480)
	for {
		sampleCount, err := decoder.Read(block)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = encoder.Write(block.Slice(0, sampleCount))
		}
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(sampleCount, "samples")
	}
	if err := encoder.Close(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(out.Len(), "bytes")
	// Output:
	// 480 samples
	// 480 samples
	// 40 samples
	// 8000 bytes
}
