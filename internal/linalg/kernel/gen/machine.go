package main

import "fmt"

type (
	vec int // a vector register
	reg int // an integer register; number 0 holds the *asmArgs
)

// addr is base + index + offset, in bytes. Index 0 means none.
type addr struct {
	base, index reg
	offset      int
}

func addrAt(base reg, offset int) addr { return addr{base: base, offset: offset} }

// The layout of kernel.asmArgs.
const maxOperands = 6

func pointerAddr(operand int) addr { return addrAt(0, 8*operand) }
func strideAddr(operand int) addr  { return addrAt(0, 8*(maxOperands+operand)) }
func countAddr(i int) addr         { return addrAt(0, 8*(2*maxOperands+i)) }

// binaryOp is an operation dst = a op b. The zips interleave within each 16-byte lane.
type binaryOp int

const (
	opAdd binaryOp = iota
	opSub
	opMul
	opDiv
	opMin
	opMax
	opAddProduct // dst += a*b
	opSubProduct // dst -= a*b
	opZipLow4
	opZipHigh4
	opZipLow8
	opZipHigh8
)

// machine is the subset of an instruction set that the kernels need. A quad is a 16-byte lane.
type machine interface {
	vectorBytes() int
	vectorRegisters() int

	loadInt(dst reg, a addr)
	copyInt(dst, src reg)
	addConst(dst reg, n int)
	addFromMemory(dst reg, a addr)
	emitLabel(name string)
	jumpIfBelow(r reg, n int, label string)
	jumpIfAtLeast(r reg, n int, label string)

	load(dst vec, a addr)
	store(a addr, src vec)
	broadcast(dst vec, a addr)
	loadInt16(dst vec, a addr)          // converts to float32
	loadFloat64s(dst vec, a addr)       // converts four float64s to float32, into the first quad
	loadQuad(dst vec, quad int, a addr) // loads the given quad; call it in ascending order of quad
	storeQuad(a addr, src vec)          // stores the first quad
	accumulate(a addr, src vec, n int)  // adds the first n elements to the float64s at a; clobbers src
	reduce(op binaryOp, v vec)          // reduces the quads of v into its first quad
	zero(dst vec)
	move(dst, src vec)
	sqrt(dst, src vec)
	emitBinary(op binaryOp, dst, a, b vec)
}

// program adds register allocation and loops to a machine.
type program struct {
	machine
	name                           string
	elementBytes                   int
	vecCount, regCount, labelCount int
}

func (p *program) laneCount() int { return p.vectorBytes() / p.elementBytes }

// withScope runs body, and then frees the registers that it allocated.
func (p *program) withScope(body func()) {
	vecCount, regCount := p.vecCount, p.regCount
	body()
	p.vecCount, p.regCount = vecCount, regCount
}

func (p *program) allocVec() vec {
	p.vecCount++
	if p.vecCount > p.vectorRegisters() {
		panic(p.name + ": out of vector registers")
	}
	return vec(p.vecCount - 1)
}

func (p *program) allocZeros(n int) []vec {
	vs := make([]vec, n)
	for i := range vs {
		vs[i] = p.allocVec()
		p.zero(vs[i])
	}
	return vs
}

func (p *program) allocLoaded(a addr) vec {
	v := p.allocVec()
	p.load(v, a)
	return v
}

// broadcastConstants broadcasts each of the first n elements of an operand into a new register.
func (p *program) broadcastConstants(operand, n int) []vec {
	vs := make([]vec, n)
	for i := range vs {
		vs[i] = p.allocVec()
	}
	p.withScope(func() {
		table := p.allocInt(pointerAddr(operand))
		for i, v := range vs {
			p.broadcast(v, addrAt(table, i*p.elementBytes))
		}
	})
	return vs
}

func (p *program) allocInt(a addr) reg {
	p.regCount++
	p.loadInt(reg(p.regCount), a)
	return reg(p.regCount)
}

func (p *program) allocCopy(src reg) reg {
	p.regCount++
	p.copyInt(reg(p.regCount), src)
	return reg(p.regCount)
}

// emitLoop emits: for ; remaining >= step; remaining -= step { body }.
func (p *program) emitLoop(remaining reg, step int, body func()) {
	p.labelCount++
	loopLabel := fmt.Sprintf("%s_%d", p.name, p.labelCount)
	p.jumpIfBelow(remaining, step, loopLabel+"_end")
	p.emitLabel(loopLabel)
	p.withScope(body)
	p.addConst(remaining, -step)
	p.jumpIfAtLeast(remaining, step, loopLabel)
	p.emitLabel(loopLabel + "_end")
}

// emitRepeat emits a loop over body whose iteration count is stored at address a.
func (p *program) emitRepeat(a addr, body func()) {
	p.withScope(func() { p.emitLoop(p.allocInt(a), 1, body) })
}

// forEachRow emits a loop over count[0] rows. body receives a pointer to the current row
// of each of the first n operands.
func (p *program) forEachRow(n int, body func(ptr []reg)) {
	starts := make([]reg, n)
	for i := range starts {
		starts[i] = p.allocInt(pointerAddr(i))
	}
	p.emitRepeat(countAddr(0), func() {
		ptr := make([]reg, n)
		for i, start := range starts {
			ptr[i] = p.allocCopy(start)
			p.addFromMemory(start, strideAddr(i))
		}
		body(ptr)
	})
}

// forEachVector emits a loop over count[1] columns, one vector per iteration, that advances each of ptr.
func (p *program) forEachVector(ptr []reg, body func()) {
	p.emitLoop(p.allocInt(countAddr(1)), p.laneCount(), func() {
		body()
		for _, r := range ptr {
			p.addConst(r, p.vectorBytes())
		}
	})
}

// forEachVectorGroup is forEachVector with maxWidth vectors per iteration, and then one for the remaining columns.
func (p *program) forEachVectorGroup(ptr []reg, maxWidth int, body func(width int)) {
	remaining := p.allocInt(countAddr(1))
	for _, width := range []int{maxWidth, 1} {
		p.emitLoop(remaining, width*p.laneCount(), func() {
			body(width)
			for _, r := range ptr {
				p.addConst(r, width*p.vectorBytes())
			}
		})
	}
}

// emitElementwise stores in operand 0 the result of emitOp on operands 1 to n.
func (p *program) emitElementwise(n int, emitOp func(in []vec) vec) {
	p.forEachRow(n+1, func(ptr []reg) {
		p.forEachVector(ptr, func() {
			in := make([]vec, n)
			for i := range in {
				in[i] = p.allocLoaded(addrAt(ptr[i+1], 0))
			}
			p.store(addrAt(ptr[0], 0), emitOp(in))
		})
	})
}

// accumulateSums adds the horizontal sum of each of 1, 2 or 4 vectors to consecutive
// float64s at out. It clobbers the vectors.
func (p *program) accumulateSums(out reg, vs []vec) {
	p.withScope(func() {
		t := p.allocVec()
		merge := func(low, high binaryOp, a, b vec) {
			p.emitBinary(low, t, a, b)
			p.emitBinary(high, a, a, b)
			p.emitBinary(opAdd, a, a, t)
		}
		last, perQuad := len(vs)-1, 16/p.elementBytes
		for i := 0; i <= last; i += perQuad {
			second := min(i+1, last)
			if p.elementBytes == 4 {
				merge(opZipLow4, opZipHigh4, vs[0], vs[second])
				second = 0
				if last == 3 {
					merge(opZipLow4, opZipHigh4, vs[2], vs[3])
					second = 2
				}
			}
			merge(opZipLow8, opZipHigh8, vs[i], vs[second])
			p.reduce(opAdd, vs[i])
			p.accumulate(addrAt(out, 8*i), vs[i], min(perQuad, len(vs)))
		}
	})
}
