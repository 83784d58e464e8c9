package main

// The elementwise kernels and reductions. The operands and counts of each are those that its
// Go wrapper in ../elementwise.go passes.

func emitAddWeighted(p *program) {
	constants := p.broadcastConstants(3, 3)
	p.emitElementwise(2, func(in []vec) vec {
		out := p.allocVec()
		p.move(out, constants[2])
		p.emitBinary(opAddProduct, out, in[0], constants[0])
		p.emitBinary(opAddProduct, out, in[1], constants[1])
		return out
	})
}

func emitSumProducts(p *program) {
	constants := p.broadcastConstants(5, 1)
	p.emitElementwise(4, func(in []vec) vec {
		p.emitBinary(opMul, in[0], in[0], in[1])
		p.emitBinary(opMul, in[2], in[2], constants[0])
		p.emitBinary(opAddProduct, in[0], in[2], in[3])
		return in[0]
	})
}

func emitDivElem(p *program) {
	constants := p.broadcastConstants(3, 1)
	p.emitElementwise(2, func(in []vec) vec {
		p.emitBinary(opAdd, in[1], in[1], constants[0])
		p.emitBinary(opDiv, in[0], in[0], in[1])
		return in[0]
	})
}

func emitSqrt(p *program) {
	p.emitElementwise(1, func(in []vec) vec {
		p.sqrt(in[0], in[0])
		return in[0]
	})
}

func emitTanh(p *program) {
	constants, energy := p.broadcastConstants(3, 3), p.allocInt(pointerAddr(2))
	coefficients := p.allocInt(pointerAddr(4))
	p.forEachRow(2, func(ptr []reg) {
		sum := p.allocZeros(1)
		p.forEachVectorGroup(ptr, 2, func(width int) {
			x, squares := make([]vec, width), make([]vec, width)
			for i := range x {
				x[i], squares[i] = p.allocLoaded(addrAt(ptr[1], i*p.vectorBytes())), p.allocVec()
				p.emitBinary(opMul, x[i], x[i], constants[0])
				p.emitBinary(opMax, x[i], x[i], constants[1])
				p.emitBinary(opMin, x[i], x[i], constants[2])
				p.emitBinary(opMul, squares[i], x[i], x[i])
			}
			for k, op := range []binaryOp{opMul, opDiv} { // the numerator, then the denominator
				p.withScope(func() {
					for i, polynomial := range emitHorner(p, squares, addrAt(coefficients, 5*k*p.elementBytes), 5) {
						p.emitBinary(op, x[i], x[i], polynomial)
					}
				})
			}
			for i, v := range x {
				p.store(addrAt(ptr[0], i*p.vectorBytes()), v)
				p.emitBinary(opAddProduct, sum[0], v, v)
			}
		})
		p.accumulateSums(energy, sum)
		p.addConst(energy, 8)
	})
}

// emitHorner evaluates a polynomial at each of x by Horner's method. Its n coefficients, highest power first, are at address a.
func emitHorner(p *program, x []vec, a addr, n int) []vec {
	sums, next := make([]vec, len(x)), p.allocVec()
	for i := range sums {
		sums[i] = p.allocVec()
		p.broadcast(sums[i], a)
	}
	for k := 1; k < n; k++ {
		for i := range sums {
			p.broadcast(next, addrAt(a.base, a.offset+k*p.elementBytes))
			p.emitBinary(opAddProduct, next, sums[i], x[i])
			sums[i], next = next, sums[i]
		}
	}
	return sums
}

// emitAddRowDots keeps several partial sums, since each addition must wait for the previous one to the same sum.
func emitAddRowDots(p *program) {
	const maxWidth = 4
	out := p.allocInt(pointerAddr(2))
	p.forEachRow(2, func(ptr []reg) {
		sums := p.allocZeros(maxWidth)
		p.forEachVectorGroup(ptr, maxWidth, func(width int) {
			for i, sum := range sums[:width] {
				p.emitBinary(opAddProduct, sum, p.allocLoaded(addrAt(ptr[0], i*p.vectorBytes())), p.allocLoaded(addrAt(ptr[1], i*p.vectorBytes())))
			}
		})
		for _, sum := range sums[1:] {
			p.emitBinary(opAdd, sums[0], sums[0], sum)
		}
		p.accumulateSums(out, sums[:1])
		p.addConst(out, 8)
	})
}

// emitSumSquares goes down the rows with the sums in registers, so that many cache misses overlap.
func emitSumSquares(p *program) {
	dst, src, remaining := p.allocInt(pointerAddr(0)), p.allocInt(pointerAddr(1)), p.allocInt(countAddr(1))
	for _, width := range []int{8, 1} {
		p.emitLoop(remaining, width*p.laneCount(), func() {
			sums, row, v := p.allocZeros(width), p.allocCopy(src), p.allocVec()
			p.emitRepeat(countAddr(0), func() {
				for i, sum := range sums {
					p.load(v, addrAt(row, i*p.vectorBytes()))
					p.emitBinary(opAddProduct, sum, v, v)
				}
				p.addFromMemory(row, strideAddr(1))
			})
			for i, sum := range sums {
				p.store(addrAt(dst, i*p.vectorBytes()), sum)
			}
			p.addConst(dst, width*p.vectorBytes())
			p.addConst(src, width*p.vectorBytes())
		})
	}
}

func emitPiecewiseLinear(p *program) {
	dst, src, remaining := p.allocInt(pointerAddr(0)), p.allocInt(pointerAddr(1)), p.allocInt(countAddr(1))
	for _, width := range []int{4, 1} {
		p.emitLoop(remaining, width*p.laneCount(), func() {
			x, sums := make([]vec, width), p.allocZeros(width)
			for i := range x {
				x[i] = p.allocLoaded(addrAt(src, i*p.vectorBytes()))
			}
			ramp := p.allocInt(pointerAddr(2))
			p.emitRepeat(countAddr(2), func() {
				knot, slope, t := p.allocVec(), p.allocVec(), p.allocVec()
				p.broadcast(knot, addrAt(ramp, 0))
				p.broadcast(slope, addrAt(ramp, p.elementBytes))
				for i := range x {
					p.emitBinary(opMax, t, x[i], knot)
					p.emitBinary(opAddProduct, sums[i], t, slope)
				}
				p.addConst(ramp, 2*p.elementBytes)
			})
			for i, sum := range sums {
				p.store(addrAt(dst, i*p.vectorBytes()), sum)
			}
			p.addConst(dst, width*p.vectorBytes())
			p.addConst(src, width*p.vectorBytes())
		})
	}
}

func emitNormalizeByPower(p *program) {
	const rowBytes = 128 // kernel.BatchLanes float32 elements
	constants := p.broadcastConstants(4, 3)
	dst, src, power, weight := p.allocInt(pointerAddr(0)), p.allocInt(pointerAddr(1)), p.allocInt(pointerAddr(2)), p.allocInt(pointerAddr(3))
	p.emitRepeat(countAddr(0), func() {
		sums, v, in := p.allocZeros(rowBytes/p.vectorBytes()), p.allocVec(), p.allocCopy(src)
		p.emitRepeat(countAddr(1), func() {
			for i, sum := range sums {
				p.load(v, addrAt(in, i*p.vectorBytes()))
				p.emitBinary(opAddProduct, sum, v, v)
			}
			p.addConst(in, rowBytes)
		})
		for i, sum := range sums {
			p.emitBinary(opMul, sum, sum, constants[0])
			p.store(addrAt(power, i*p.vectorBytes()), sum)
			p.emitBinary(opAdd, sum, sum, constants[1])
			p.emitBinary(opDiv, sum, constants[2], sum)
			p.store(addrAt(weight, i*p.vectorBytes()), sum)
		}
		p.emitRepeat(countAddr(1), func() {
			for i, sum := range sums {
				p.load(v, addrAt(src, i*p.vectorBytes()))
				p.emitBinary(opMul, v, v, sum)
				p.store(addrAt(dst, i*p.vectorBytes()), v)
			}
			p.addConst(src, rowBytes)
			p.addConst(dst, rowBytes)
		})
		p.addConst(power, rowBytes)
		p.addConst(weight, rowBytes)
	})
}

func emitMinMaxSum(p *program) {
	src, out := p.allocInt(pointerAddr(0)), p.allocInt(pointerAddr(1))
	ops := []binaryOp{opMin, opMax, opAdd}
	results := []vec{p.allocLoaded(addrAt(src, 0)), p.allocLoaded(addrAt(src, 0)), p.allocZeros(1)[0]}
	p.forEachVector([]reg{src}, func() {
		v := p.allocLoaded(addrAt(src, 0))
		for i, op := range ops {
			p.emitBinary(op, results[i], results[i], v)
		}
	})
	for i, op := range ops {
		p.reduce(op, results[i])
		p.storeQuad(addrAt(out, 16*i), results[i])
	}
}

func emitConvertInt16(p *program) {
	constants := p.broadcastConstants(2, 1)
	dst, src := p.allocInt(pointerAddr(0)), p.allocInt(pointerAddr(1))
	p.forEachVector([]reg{dst}, func() {
		v := p.allocVec()
		p.loadInt16(v, addrAt(src, 0))
		p.emitBinary(opMul, v, v, constants[0])
		p.store(addrAt(dst, 0), v)
		p.addConst(src, p.vectorBytes()/2)
	})
}

func emitConvertFloat64(p *program) {
	dst, src, v := p.allocInt(pointerAddr(0)), p.allocInt(pointerAddr(1)), p.allocVec()
	p.emitLoop(p.allocInt(countAddr(1)), 16, func() {
		for quad := range 4 {
			p.loadFloat64s(v, addrAt(src, 32*quad))
			p.storeQuad(addrAt(dst, 16*quad), v)
		}
		p.addConst(dst, 64)
		p.addConst(src, 128)
	})
}
