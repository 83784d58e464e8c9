//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

var (
	vectorized = cpu.X86.HasAVX2 && cpu.X86.HasFMA
	// useAVX512 selects the AVX-512 branch of each assembly routine.
	useAVX512 = cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL
)
