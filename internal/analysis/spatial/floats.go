package spatial

import (
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/bss/bss/internal/linalg/kernel"
)

// Floats is a row-major table that marshals to JSON as base64-encoded little-endian float32 values.
type Floats []float32

// MarshalJSON implements json.Marshaler.
func (f Floats) MarshalJSON() ([]byte, error) {
	encoded, err := binary.Append(nil, binary.LittleEndian, []float32(f))
	if err != nil {
		return nil, err
	}
	return json.Marshal(append([]byte{}, encoded...))
}

// UnmarshalJSON implements json.Unmarshaler. It rejects magnitudes above 1e9, whose products could overflow.
func (f *Floats) UnmarshalJSON(data []byte) error {
	const maxMagnitude = 1e9
	var encoded []byte
	if err := json.Unmarshal(data, &encoded); err != nil {
		return err
	}
	*f = make(Floats, len(encoded)/4)
	if _, err := binary.Decode(encoded, binary.LittleEndian, []float32(*f)); err != nil || len(encoded)%4 != 0 || !kernel.IsBounded(*f, maxMagnitude) {
		return fmt.Errorf("a float32 table of %d bytes is truncated, or has a value out of range (not finite, or magnitude above %g)", len(encoded), maxMagnitude)
	}
	return nil
}

// Row returns the row of one frequency bin, in a table of binCount rows.
func (f Floats) Row(bin, binCount int) []float32 {
	return f[bin*len(f)/binCount : (bin+1)*len(f)/binCount]
}
