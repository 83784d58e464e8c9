package main

import (
	"log"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	avoreg "github.com/mmcloughlin/avo/reg"
)

// assembleX86 emits the AVX2 and AVX-512 versions of each routine in one function, which branches on kernel.useAVX512.
func assembleX86() string {
	c := build.NewContext()
	for _, r := range routines {
		c.Function(r.name)
		c.Attributes(attr.NOSPLIT)
		c.SignatureExpr("func(c *byte)")
		c.Load(c.Param("c"), intRegisters[0])
		c.CMPB(operand.NewDataAddr(operand.Symbol{Name: "·useAVX512"}, 0), operand.Imm(0))
		c.JNE(operand.LabelRef("avx512"))
		for _, target := range []struct {
			name          string
			registerBytes int
		}{{"avx2", 32}, {"avx512", 64}} {
			c.Label(target.name)
			r.emitBody(&program{machine: &x86{c, target.registerBytes, r.elementBytes}, name: target.name, elementBytes: r.elementBytes})
			c.VZEROUPPER()
			c.RET()
		}
	}
	file, err := c.Result()
	if err == nil {
		err = pass.Compile.Execute(file)
	}
	if err != nil {
		log.Fatal(err)
	}
	text, err := printer.NewGoAsm(printer.Config{}).Print(file)
	if err != nil {
		log.Fatal(err)
	}
	_, body, _ := strings.Cut(string(text), "\n\n") // strips avo's own header
	return strings.ReplaceAll(body, "(c *byte)", "(c *asmArgs)")
}

var intRegisters = []avoreg.GPPhysical{
	avoreg.RAX, avoreg.RBX, avoreg.RCX, avoreg.RDX, avoreg.RSI, avoreg.RDI, avoreg.R8,
	avoreg.R9, avoreg.R10, avoreg.R11, avoreg.R12, avoreg.R13, avoreg.R14, avoreg.R15,
}

// x86 is the AVX2 (registerBytes 32) or AVX-512 (registerBytes 64) machine.
type x86 struct {
	c                           *build.Context
	registerBytes, elementBytes int
}

func (m *x86) vectorBytes() int     { return m.registerBytes }
func (m *x86) vectorRegisters() int { return m.registerBytes / 2 }

// subregister returns the XMM, YMM or ZMM register that holds the low byteCount bytes of v.
func subregister(v vec, byteCount int) operand.Op {
	spec := map[int]avoreg.Spec{16: avoreg.S128, 32: avoreg.S256, 64: avoreg.S512}[byteCount]
	return avoreg.Vector.Lookup(avoreg.Index(v), spec)
}

func (m *x86) fullRegister(v vec) operand.Op { return subregister(v, m.registerBytes) }

// scratchRegister returns the last register. Only the inner loops of the products allocate it, and those need no scratch register.
func (m *x86) scratchRegister() vec { return vec(m.vectorRegisters() - 1) }

func memOperand(a addr) operand.Mem {
	m := operand.Mem{Base: intRegisters[a.base], Disp: a.offset}
	if a.index != 0 {
		m = m.Idx(intRegisters[a.index], 1)
	}
	return m
}

// emitPacked emits the packed instruction of the current precision: name + "PS" or "PD".
func (m *x86) emitPacked(name string, operands ...operand.Op) {
	m.emit(name+map[int]string{4: "PS", 8: "PD"}[m.elementBytes], operands...)
}

func (m *x86) emit(opcode string, operands ...operand.Op) {
	m.c.Instruction(&ir.Instruction{Opcode: opcode, Operands: operands})
}

func (m *x86) loadInt(dst reg, a addr)       { m.c.MOVQ(memOperand(a), intRegisters[dst]) }
func (m *x86) copyInt(dst, src reg)          { m.c.MOVQ(intRegisters[src], intRegisters[dst]) }
func (m *x86) addConst(dst reg, n int)       { m.c.ADDQ(operand.I32(n), intRegisters[dst]) }
func (m *x86) addFromMemory(dst reg, a addr) { m.c.ADDQ(memOperand(a), intRegisters[dst]) }
func (m *x86) emitLabel(name string)         { m.c.Label(name) }

func (m *x86) jumpIfBelow(r reg, n int, label string) {
	m.c.CMPQ(intRegisters[r], operand.I32(n))
	m.c.JL(operand.LabelRef(label))
}

func (m *x86) jumpIfAtLeast(r reg, n int, label string) {
	m.c.CMPQ(intRegisters[r], operand.I32(n))
	m.c.JGE(operand.LabelRef(label))
}

func (m *x86) load(dst vec, a addr)      { m.c.VMOVUPS(memOperand(a), m.fullRegister(dst)) }
func (m *x86) store(a addr, src vec)     { m.c.VMOVUPS(m.fullRegister(src), memOperand(a)) }
func (m *x86) storeQuad(a addr, src vec) { m.c.VMOVUPS(subregister(src, 16), memOperand(a)) }
func (m *x86) zero(dst vec) {
	m.c.VXORPS(m.fullRegister(dst), m.fullRegister(dst), m.fullRegister(dst))
}
func (m *x86) move(dst, src vec) { m.c.VMOVAPS(m.fullRegister(src), m.fullRegister(dst)) }
func (m *x86) sqrt(dst, src vec) { m.emitPacked("VSQRT", m.fullRegister(src), m.fullRegister(dst)) }

func (m *x86) broadcast(dst vec, a addr) {
	m.emit(map[int]string{4: "VBROADCASTSS", 8: "VBROADCASTSD"}[m.elementBytes], memOperand(a), m.fullRegister(dst))
}

func (m *x86) loadInt16(dst vec, a addr) {
	m.c.VPMOVSXWD(memOperand(a), m.fullRegister(dst))
	m.c.VCVTDQ2PS(m.fullRegister(dst), m.fullRegister(dst))
}

func (m *x86) loadFloat64s(dst vec, a addr) { m.c.VCVTPD2PSY(memOperand(a), subregister(dst, 16)) }

func (m *x86) loadQuad(dst vec, quad int, a addr) {
	switch {
	case quad == 0:
		m.c.VMOVUPS(memOperand(a), subregister(dst, 16))
	case m.registerBytes == 32:
		m.c.VINSERTF128(operand.U8(quad), memOperand(a), m.fullRegister(dst), m.fullRegister(dst))
	default:
		m.c.VINSERTF32X4(operand.U8(quad), memOperand(a), m.fullRegister(dst), m.fullRegister(dst))
	}
}

func (m *x86) accumulate(a addr, src vec, n int) {
	v := subregister(src, max(16, 8*n))
	if m.elementBytes == 4 {
		m.c.VCVTPS2PD(subregister(src, 16), v)
	}
	if n == 1 {
		m.c.VADDSD(memOperand(a), v, v)
		m.c.VMOVSD(v, memOperand(a))
		return
	}
	m.c.VADDPD(memOperand(a), v, v)
	m.c.VMOVUPD(v, memOperand(a))
}

func (m *x86) reduce(op binaryOp, v vec) {
	for half := m.registerBytes / 2; half >= 16; half /= 2 {
		extract := map[[2]int]string{{32, 16}: "VEXTRACTF128", {64, 32}: "VEXTRACTF64X4", {64, 16}: "VEXTRACTF32X4"}[[2]int{m.registerBytes, half}]
		m.emit(extract, operand.U8(1), subregister(v, 2*half), subregister(m.scratchRegister(), half))
		m.emitPacked(x86Mnemonics[op], subregister(m.scratchRegister(), half), subregister(v, half), subregister(v, half))
	}
}

var x86Mnemonics = map[binaryOp]string{
	opAdd: "VADD", opSub: "VSUB", opMul: "VMUL", opDiv: "VDIV", opMin: "VMIN", opMax: "VMAX",
	opAddProduct: "VFMADD231", opSubProduct: "VFNMADD231",
	opZipLow4: "VUNPCKLPS", opZipHigh4: "VUNPCKHPS", opZipLow8: "VUNPCKLPD", opZipHigh8: "VUNPCKHPD",
}

func (m *x86) emitBinary(op binaryOp, dst, a, b vec) {
	emit := m.emitPacked
	if op >= opZipLow4 {
		emit = m.emit
	}
	emit(x86Mnemonics[op], m.fullRegister(b), m.fullRegister(a), m.fullRegister(dst))
}
