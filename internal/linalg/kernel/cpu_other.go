//go:build !(amd64 || arm64) || purego

package kernel

var vectorized, useAVX512 = false, false
