package main

import (
	"github.com/mmcloughlin/avo/operand"
)

// The 16-bit fixed-point kernels of ../fixedpoint.go. A 32-bit element holds a pair of int16. They exist only
// for AVX2: NEON multiplies int16 no faster than float32, and AVX-512 has that speed in float32.

// onlyAVX2 returns a routine body that is empty on other machines.
func onlyAVX2(emitBody func(*program, *x86)) func(*program) {
	return func(p *program) {
		if m, ok := p.machine.(*x86); ok && m.registerBytes == 32 {
			emitBody(p, m)
		}
	}
}

// emitPackPairs rounds operands 1 and 2, times the row's scale in operand 3, to the two halves of operand 0.
func emitPackPairs(p *program, m *x86) {
	p.forEachRow(4, func(ptr []reg) {
		scale := p.allocVec()
		p.broadcast(scale, addrAt(ptr[3], 0))
		p.forEachVector(ptr[:3], func() {
			halves := []vec{p.allocLoaded(addrAt(ptr[1], 0)), p.allocLoaded(addrAt(ptr[2], 0))}
			for _, v := range halves {
				p.emitBinary(opMul, v, v, scale)
				m.emit("VCVTPS2DQ", m.fullRegister(v), m.fullRegister(v))
			}
			low, high := m.fullRegister(halves[0]), m.fullRegister(halves[1])
			m.emit("VPSLLD", operand.U8(16), high, high)
			m.emit("VPBLENDW", operand.U8(0xAA), high, low, low)
			p.store(addrAt(ptr[0], 0), halves[0])
		})
	})
}

func emitMatMulPairs(p *program, m *x86) {
	emitPairProduct(p, m, 4, func(out addr, sum vec) { p.store(out, sum) })
}

func emitMatMulAddPairs(p *program, m *x86) {
	emitPairProduct(p, m, 8, func(out addr, sum vec) {
		upperQuad := p.allocVec()
		m.emit("VEXTRACTF128", operand.U8(1), m.fullRegister(sum), subregister(upperQuad, 16))
		p.accumulate(out, sum, 4)
		p.accumulate(addrAt(out.base, out.offset+32), upperQuad, 4)
	})
}

// emitPairProduct multiplies operand 1 by operand 2, in tiles of up to 4 rows by 2 vectors. It passes each vector
// of sums, times the row's factor in operand 3 and the column's in operand 4, to emitOutput.
// An element of operand 0 has outputBytes.
func emitPairProduct(p *program, m *x86, outputBytes int, emitOutput func(out addr, sum vec)) {
	const width = 2
	dst, x, columnFactors, cols := p.allocInt(pointerAddr(0)), p.allocInt(pointerAddr(2)), p.allocInt(pointerAddr(4)), p.allocInt(countAddr(1))
	p.emitLoop(cols, width*p.laneCount(), func() {
		out, w, scales, rows := p.allocCopy(dst), p.allocInt(pointerAddr(1)), p.allocInt(pointerAddr(3)), p.allocInt(countAddr(0))
		for _, height := range []int{4, 1} {
			p.emitLoop(rows, height, func() {
				sums := p.allocZeros(height * width)
				p.withScope(func() { emitPairTile(p, m, sums, w, x, height) })
				for r := range height {
					p.withScope(func() {
						scale := p.allocVec()
						p.broadcast(scale, addrAt(scales, 4*r))
						for c, sum := range sums[r*width:][:width] {
							m.emit("VCVTDQ2PS", m.fullRegister(sum), m.fullRegister(sum))
							p.emitBinary(opMul, sum, sum, scale)
							p.emitBinary(opMul, sum, sum, p.allocLoaded(addrAt(columnFactors, c*p.vectorBytes())))
							emitOutput(addrAt(out, c*p.laneCount()*outputBytes), sum)
						}
					})
					p.addFromMemory(out, strideAddr(0))
					p.addFromMemory(w, strideAddr(1))
				}
				p.addConst(scales, 4*height)
			})
		}
		p.addConst(dst, width*p.laneCount()*outputBytes)
		p.addConst(x, width*p.vectorBytes())
		p.addConst(columnFactors, width*p.vectorBytes())
	})
}

// emitPairTile adds the products of height rows of w with the columns at x to sums. Its loop takes two rows of x at a time.
func emitPairTile(p *program, m *x86, sums []vec, w, x reg, height int) {
	const unroll = 2
	weights, pointers := allocRowAddresses(p, w, 1, height)
	in, row, weight, product := p.allocCopy(x), []vec{p.allocVec(), p.allocVec()}, p.allocVec(), p.allocVec()
	p.emitLoop(p.allocInt(countAddr(2)), unroll, func() {
		for k := range unroll {
			for c, v := range row {
				p.load(v, addrAt(in, c*p.vectorBytes()))
			}
			p.addFromMemory(in, strideAddr(2))
			for r, a := range weights[:height] {
				p.broadcast(weight, addr{a.base, a.index, 4 * k})
				for c, v := range row {
					sum := m.fullRegister(sums[r*len(row)+c])
					m.emit("VPMADDWD", m.fullRegister(v), m.fullRegister(weight), m.fullRegister(product))
					m.emit("VPADDD", m.fullRegister(product), sum, sum)
				}
			}
		}
		for _, pointer := range pointers {
			p.addConst(pointer, 4*unroll)
		}
	})
}
