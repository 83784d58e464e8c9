package series

import (
	"context"
	"fmt"
	"strconv"

	"github.com/bss/bss/internal/parallel"
)

// MaxChannels is the maximum channel count of a signal.
const MaxChannels = 1024

// Channel describes one row of a signal.
type Channel struct {
	Name string
	Unit string
	// Offset is a DC offset to add to every sample. It is zero unless the offset is so
	// large that float32 samples would lose precision.
	Offset float64
	// Step is the quantisation step of the storage format, or zero if unknown.
	Step float64
	// Kind is the sensor type declared in the file, or empty.
	Kind Kind
	// Place is the sensor position declared in the file, in head coordinates of any unit: from the
	// centre of the head towards the right ear, the nose and the vertex. It is zero if unknown.
	Place [3]float64
}

// Kind is the sensor type of a non-audio channel.
type Kind string

// The sensor types.
const (
	EEG          Kind = "eeg"
	EOG          Kind = "eog"
	ECG          Kind = "ecg"
	EMG          Kind = "emg"
	Magnetometer Kind = "mag"
	Gradiometer  Kind = "grad"
)

// Span is the half-open interval of sample indices [From, To).
type Span struct {
	From int `json:"from_frame"`
	To   int `json:"to_frame"`
}

// Info describes a signal.
type Info struct {
	Channels []Channel
	Frames   int     // number of samples per channel
	Rate     float64 // sample rate in Hz; zero if unknown
	Audio    bool    // audio with full scale 1, as opposed to other sensor data
	Named    bool    // the channel names are from the input, not generated
	// Bad lists the intervals annotated as bad, in ascending order. They are excluded from fitting.
	Bad []Span
	// Epoch is the length in samples of each trial of a signal of concatenated epochs, or zero.
	Epoch int
}

// Names returns the name of each channel.
func (info Info) Names() []string {
	names := make([]string, len(info.Channels))
	for i, c := range info.Channels {
		names[i] = c.Name
	}
	return names
}

// Numbered returns n channels named prefix1, prefix2 and so on.
func Numbered(prefix string, n int) []Channel {
	channels := make([]Channel, n)
	for i := range channels {
		channels[i].Name = prefix + strconv.Itoa(i+1)
	}
	return channels
}

// Reader provides block-wise random access to a signal of any length.
type Reader interface {
	Info() Info
	// ReadAt fills dst [channels x samples], starting at startSample. The range must lie
	// within the signal. It is safe for concurrent use.
	ReadAt(dst Block, startSample int) error
}

// Signal is a Reader held in memory.
type Signal struct {
	Block
	Rate     float64   // sample rate in Hz; zero if unknown
	Audio    bool      // audio, as opposed to other sensor data
	Channels []Channel // optional
	Bad      []Span    // optional, as in Info
	Epoch    int       // optional, as in Info
}

// Info implements Reader.
func (s Signal) Info() Info {
	info := Info{Channels: s.Channels, Frames: s.Cols, Rate: s.Rate, Audio: s.Audio, Named: true, Bad: s.Bad, Epoch: s.Epoch}
	if len(s.Channels) != s.Rows {
		info.Channels, info.Named = Numbered("ch", s.Rows), false
	}
	return info
}

// ReadAt implements Reader.
func (s Signal) ReadAt(dst Block, startSample int) error {
	if dst.Rows != s.Rows || startSample < 0 || startSample+dst.Cols > s.Cols {
		return fmt.Errorf("cannot read %d x %d samples at index %d of a %d x %d signal", dst.Rows, dst.Cols, startSample, s.Rows, s.Cols)
	}
	dst.Copy(s.Slice(startSample, startSample+dst.Cols))
	return nil
}

// BlockFrames returns a block length, in samples, for efficient reading with bounded memory.
func (info Info) BlockFrames() int {
	return max(1024, min(1<<15, 1<<18/max(1, len(info.Channels)))) &^ 1023
}

// Load reads all of r into memory.
func Load(ctx context.Context, r Reader) (Signal, error) {
	info := r.Info()
	s := Signal{Block: NewBlock(len(info.Channels), info.Frames), Rate: info.Rate, Audio: info.Audio, Channels: info.Channels, Bad: info.Bad, Epoch: info.Epoch}
	err := parallel.ForChunks(ctx, info.Frames, info.BlockFrames(), func(_, from, to int) error {
		return r.ReadAt(s.Slice(from, to), from)
	})
	return s, err
}

// ReadPadded is like r.ReadAt, but the range may extend outside the signal, where
// dst is zero-filled.
func ReadPadded(r Reader, dst Block, startSample int) error {
	from := min(max(-startSample, 0), dst.Cols)
	to := max(min(r.Info().Frames-startSample, dst.Cols), from)
	dst.Slice(0, from).Clear()
	dst.Slice(to, dst.Cols).Clear()
	if from == to {
		return nil
	}
	return r.ReadAt(dst.Slice(from, to), startSample+from)
}
