package main

// The kernels of short filters and of gains. The operands and counts of each are those that its
// Go wrapper in ../filter.go passes.

func emitCorrelate(p *program) {
	dst, src, remaining := p.allocInt(pointerAddr(0)), p.allocInt(pointerAddr(1)), p.allocInt(countAddr(1))
	for _, width := range []int{8, 2, 1} {
		p.emitLoop(remaining, width*p.laneCount(), func() {
			sums, in, taps := p.allocZeros(width), p.allocCopy(src), p.allocInt(pointerAddr(2))
			p.emitRepeat(countAddr(2), func() {
				tap, x := p.allocVec(), p.allocVec()
				p.broadcast(tap, addrAt(taps, 0))
				for i, sum := range sums {
					p.load(x, addrAt(in, i*p.vectorBytes()))
					p.emitBinary(opAddProduct, sum, x, tap)
				}
				p.addConst(taps, p.elementBytes)
				p.addConst(in, p.elementBytes)
			})
			for i, sum := range sums {
				p.store(addrAt(dst, i*p.vectorBytes()), sum)
			}
			p.addConst(dst, width*p.vectorBytes())
			p.addConst(src, width*p.vectorBytes())
		})
	}
}

func emitScaleRuns(p *program) {
	const runBytes = 64 // kernel.RunLength float32 elements
	dst, src, gains := p.allocInt(pointerAddr(0)), p.allocInt(pointerAddr(1)), p.allocInt(pointerAddr(2))
	p.emitRepeat(countAddr(0), func() {
		gain, x := p.allocVec(), p.allocVec()
		p.broadcast(gain, addrAt(gains, 0))
		for offset := 0; offset < runBytes; offset += p.vectorBytes() {
			p.load(x, addrAt(src, offset))
			p.emitBinary(opMul, x, x, gain)
			p.store(addrAt(dst, offset), x)
		}
		p.addConst(dst, runBytes)
		p.addConst(src, runBytes)
		p.addConst(gains, p.elementBytes)
	})
}

// emitComputeRunPowers reduces four runs at a time.
func emitComputeRunPowers(p *program) {
	const runBytes = 64
	inverseLength := p.broadcastConstants(2, 1)[0]
	dst, src := p.allocInt(pointerAddr(0)), p.allocInt(pointerAddr(1))
	p.emitLoop(p.allocInt(countAddr(0)), 4, func() {
		sums, x := p.allocZeros(4), p.allocVec()
		for offset := 0; offset < 4*runBytes; offset += p.vectorBytes() {
			p.load(x, addrAt(src, offset))
			p.emitBinary(opAddProduct, sums[offset/runBytes], x, x)
		}
		merge := func(low, high binaryOp, a, b vec) {
			p.emitBinary(low, x, a, b)
			p.emitBinary(high, a, a, b)
			p.emitBinary(opAdd, a, a, x)
		}
		merge(opZipLow4, opZipHigh4, sums[0], sums[1])
		merge(opZipLow4, opZipHigh4, sums[2], sums[3])
		merge(opZipLow8, opZipHigh8, sums[0], sums[2])
		p.reduce(opAdd, sums[0])
		p.emitBinary(opMul, sums[0], sums[0], inverseLength)
		p.storeQuad(addrAt(dst, 0), sums[0])
		p.addConst(dst, 4*p.elementBytes)
		p.addConst(src, 4*runBytes)
	})
}
