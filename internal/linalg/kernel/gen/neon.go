package main

import (
	"fmt"
	"strings"
)

// assembleNEON formats the assembly directly, because avo supports only x86.
func assembleNEON() string {
	var text strings.Builder
	text.WriteString("#include \"textflag.h\"\n")
	for _, r := range routines {
		m := &neon{&text, r.elementBytes}
		fmt.Fprintf(&text, "\n// func %s(c *asmArgs)\nTEXT ·%[1]s(SB), NOSPLIT, $0-8\n", r.name)
		m.emit("MOVD c+0(FP), R0")
		r.emitBody(&program{machine: m, name: "neon", elementBytes: r.elementBytes})
		m.emit("RET")
	}
	return text.String()
}

// neon is the arm64 machine. It reserves R19, V30 and V31 as scratch registers.
type neon struct {
	text         *strings.Builder
	elementBytes int
}

func (m *neon) vectorBytes() int     { return 16 }
func (m *neon) vectorRegisters() int { return 30 }

func (m *neon) emit(format string, args ...any) { fmt.Fprintf(m.text, "\t"+format+"\n", args...) }

// emitWord emits the encoding of a vector instruction that Go's assembler lacks.
func (m *neon) emitWord(name string, opcode uint32, d, n, second vec) {
	m.emit("WORD $%#08x // %s", opcode|uint32(second)<<16|uint32(n)<<5|uint32(d), name)
}

// float64Bit returns the opcode bit that selects float64 elements, or 0 for float32.
func (m *neon) float64Bit() uint32 { return uint32(m.elementBytes/8) << 22 }

func (m *neon) formatAddr(a addr) string {
	if a.index != 0 {
		m.emit("ADD R%d, R%d, R19", a.index, a.base)
		a.base = 19
	}
	return fmt.Sprintf("%d(R%d)", a.offset, a.base)
}

func (m *neon) loadInt(dst reg, a addr) { m.emit("MOVD %s, R%d", m.formatAddr(a), dst) }
func (m *neon) copyInt(dst, src reg)    { m.emit("MOVD R%d, R%d", src, dst) }
func (m *neon) emitLabel(name string)   { fmt.Fprintf(m.text, "\n%s:\n", name) }

func (m *neon) addConst(dst reg, n int) {
	if n < 0 {
		m.emit("SUB $%d, R%d", -n, dst)
		return
	}
	m.emit("ADD $%d, R%d", n, dst)
}

func (m *neon) addFromMemory(dst reg, a addr) {
	m.loadInt(19, a)
	m.emit("ADD R19, R%d", dst)
}

func (m *neon) jumpIfBelow(r reg, n int, label string) {
	m.emit("CMP $%d, R%d\n\tBLT %s", n, r, label)
}

func (m *neon) jumpIfAtLeast(r reg, n int, label string) {
	m.emit("CMP $%d, R%d\n\tBGE %s", n, r, label)
}

func (m *neon) load(dst vec, a addr)            { m.emit("FMOVQ %s, F%d", m.formatAddr(a), dst) }
func (m *neon) store(a addr, src vec)           { m.emit("FMOVQ F%d, %s", src, m.formatAddr(a)) }
func (m *neon) loadQuad(dst vec, _ int, a addr) { m.load(dst, a) }
func (m *neon) storeQuad(a addr, src vec)       { m.store(a, src) }
func (m *neon) reduce(binaryOp, vec)            {}
func (m *neon) zero(dst vec)                    { m.emit("VEOR V%d.B16, V%[1]d.B16, V%[1]d.B16", dst) }
func (m *neon) move(dst, src vec)               { m.emit("VMOV V%d.B16, V%d.B16", src, dst) }
func (m *neon) sqrt(dst, src vec)               { m.emitWord("fsqrt", 0x6ea1f800|m.float64Bit(), dst, src, 0) }

func (m *neon) broadcast(dst vec, a addr) {
	if a.offset != 0 {
		m.emit("ADD $%d, R%d, R19", a.offset, a.base)
		a.base = 19
	}
	m.emit("VLD1R (R%d), [V%d.%s]", a.base, dst, map[int]string{4: "S4", 8: "D2"}[m.elementBytes])
}

func (m *neon) loadInt16(dst vec, a addr) {
	m.emit("FMOVD %s, F%d", m.formatAddr(a), dst)
	m.emitWord("sxtl", 0x0f10a400, dst, dst, 0)
	m.emitWord("scvtf", 0x4e21d800, dst, dst, 0)
}

func (m *neon) loadFloat64s(dst vec, a addr) {
	for half := range 2 {
		m.emit("FMOVQ %s, F30", m.formatAddr(addrAt(a.base, a.offset+16*half)))
		m.emitWord("fcvtn", 0x0e616800|uint32(half)<<30, dst, 30, 0)
	}
}

func (m *neon) accumulate(a addr, src vec, n int) {
	move := "FMOVQ"
	if n == 1 {
		move = "FMOVD"
	}
	for i := 0; i < n; i += 2 {
		pair, target := src, m.formatAddr(addrAt(a.base, a.offset+8*i))
		if m.elementBytes == 4 {
			pair = 30
			m.emitWord("fcvtl", 0x0e617800|uint32(i/2)<<30, pair, src, 0)
		}
		m.emit("%s %s, F31", move, target)
		m.emitWord("fadd", neonOps[opAdd].opcode|1<<22, 31, 31, pair)
		m.emit("%s F31, %s", move, target)
	}
}

var neonOps = map[binaryOp]struct {
	name   string
	opcode uint32
}{
	opAdd: {"fadd", 0x4e20d400}, opSub: {"fsub", 0x4ea0d400},
	opMul: {"fmul", 0x6e20dc00}, opDiv: {"fdiv", 0x6e20fc00},
	opMin: {"fmin", 0x4ea0f400}, opMax: {"fmax", 0x4e20f400},
	opAddProduct: {"fmla", 0x4e20cc00}, opSubProduct: {"fmls", 0x4ea0cc00},
	opZipLow4: {"zip1", 0x4e803800}, opZipHigh4: {"zip2", 0x4e807800},
	opZipLow8: {"zip1", 0x4ec03800}, opZipHigh8: {"zip2", 0x4ec07800},
}

func (m *neon) emitBinary(op binaryOp, dst, a, b vec) {
	opcode := neonOps[op].opcode
	if op < opZipLow4 {
		opcode |= m.float64Bit()
	}
	m.emitWord(neonOps[op].name, opcode, dst, a, b)
}
