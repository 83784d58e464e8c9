//go:build !purego

package kernel

// NEON is part of every arm64 processor.
var vectorized, useAVX512 = true, false
