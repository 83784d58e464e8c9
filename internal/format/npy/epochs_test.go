package npy

import (
	"bytes"
	"testing"

	"github.com/bss/bss/internal/format"
)

func TestWriteInCOrderWithAnyBlockLength(t *testing.T) {
	h := header{sampleType: format.SampleType{Size: 1}, shape: []int{2, 3, 2}}
	for blockLength := 1; blockLength <= 13; blockLength++ {
		var got bytes.Buffer
		err := writeInCOrder(t.Context(), &got, bytes.NewReader([]byte("agciekbhdjfl")), h, blockLength)
		if err != nil || got.String() != "abcdefghijkl" {
			t.Errorf("blockLength %d: got %q, error %v", blockLength, &got, err)
		}
	}
}
