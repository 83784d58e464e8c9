package main

// The matrix products, rotations, FFT butterflies and transposition. The operands and counts of
// each kernel are those that its Go wrapper in ../product.go passes.

func emitMatMul(p *program)    { emitTiledMatMul(p, false) }
func emitMatMulAdd(p *program) { emitTiledMatMul(p, true) }

func emitTiledMatMul(p *program, accumulate bool) {
	maxWidth := 4
	if p.vectorRegisters() < 24 {
		maxWidth = 3
	}
	dst, x, cols := p.allocInt(pointerAddr(0)), p.allocInt(pointerAddr(2)), p.allocInt(countAddr(1))
	for _, width := range []int{maxWidth, 2, 1} {
		p.emitLoop(cols, width*p.laneCount(), func() {
			out, w, rows := p.allocCopy(dst), p.allocInt(pointerAddr(1)), p.allocInt(countAddr(0))
			for _, height := range []int{4, 2, 1} {
				p.emitLoop(rows, height, func() { emitMatMulTile(p, out, w, x, height, width, accumulate) })
			}
			p.addConst(dst, width*p.vectorBytes())
			p.addConst(x, width*p.vectorBytes())
		})
	}
}

// emitMatMulTile computes a tile of height rows by width vectors, and advances out and w by height rows.
func emitMatMulTile(p *program, out, w, x reg, height, width int, accumulate bool) {
	sums, weights := p.allocZeros(height*width), make([]reg, height)
	if accumulate {
		p.withScope(func() {
			row := p.allocCopy(out)
			for r := range height {
				for c := range width {
					p.load(sums[r*width+c], addrAt(row, c*p.vectorBytes()))
				}
				p.addFromMemory(row, strideAddr(0))
			}
		})
	}
	for r := range weights {
		weights[r] = p.allocCopy(w)
		p.addFromMemory(w, strideAddr(1))
	}
	in := p.allocCopy(x)
	p.emitRepeat(countAddr(2), func() {
		row, weight := make([]vec, width), p.allocVec()
		for c := range row {
			row[c] = p.allocLoaded(addrAt(in, c*p.vectorBytes()))
		}
		for r, ptr := range weights {
			p.broadcast(weight, addrAt(ptr, 0))
			p.addConst(ptr, p.elementBytes)
			for c, v := range row {
				p.emitBinary(opAddProduct, sums[r*width+c], v, weight)
			}
		}
		p.addFromMemory(in, strideAddr(2))
	})
	for r := range height {
		for c := range width {
			p.store(addrAt(out, c*p.vectorBytes()), sums[r*width+c])
		}
		p.addFromMemory(out, strideAddr(0))
	}
}

func emitMatMulAddT(p *program) {
	heights := []int{4, 2, 1}
	if p.vectorRegisters() < 24 {
		heights[0] = 3
	}
	dst, a, rows := p.allocInt(pointerAddr(0)), p.allocInt(pointerAddr(1)), p.allocInt(countAddr(0))
	for _, height := range heights {
		const reservedRows = 2 // four rows are faster as two and two than as three and one
		if height == 3 {
			p.addConst(rows, -reservedRows)
		}
		p.emitLoop(rows, height, func() {
			out, b, cols := p.allocCopy(dst), p.allocInt(pointerAddr(2)), p.allocInt(countAddr(2))
			for _, width := range []int{4, 2, 1} {
				p.emitLoop(cols, width, func() { emitMatMulAddTTile(p, out, a, b, height, width) })
			}
			for range height {
				p.addFromMemory(dst, strideAddr(0))
				p.addFromMemory(a, strideAddr(1))
			}
		})
		if height == 3 {
			p.addConst(rows, reservedRows)
		}
	}
}

// emitMatMulAddTTile accumulates the dot products of height rows of a with width rows of b,
// and advances out by width columns and b by width rows.
func emitMatMulAddTTile(p *program, out, a, b reg, height, width int) {
	sums := p.allocZeros(height * width)
	p.withScope(func() {
		left, leftPointers := allocRowAddresses(p, a, 1, height)
		right, rightPointers := allocRowAddresses(p, b, 2, width)
		p.forEachVector(append(leftPointers, rightPointers...), func() {
			column, v := make([]vec, height), p.allocVec()
			for r := range column {
				column[r] = p.allocLoaded(left[r])
			}
			for c := range width {
				p.load(v, right[c])
				for r := range column {
					p.emitBinary(opAddProduct, sums[r*width+c], v, column[r])
				}
			}
		})
	})
	outRow := p.allocCopy(out)
	for r := range height {
		p.accumulateSums(outRow, sums[r*width:][:width])
		p.addFromMemory(outRow, strideAddr(0))
	}
	p.addConst(out, 8*width)
	for range width {
		p.addFromMemory(b, strideAddr(2))
	}
}

// allocRowAddresses addresses up to four rows of an operand with three registers. The
// caller advances the returned pointers along the columns.
func allocRowAddresses(p *program, firstRow reg, operand, rowCount int) (rows []addr, pointers []reg) {
	rowStride := p.allocInt(strideAddr(operand))
	for r := 0; r < rowCount; r += 2 {
		base := p.allocCopy(firstRow)
		for range r {
			p.addFromMemory(base, strideAddr(operand))
		}
		rows, pointers = append(rows, addr{base: base}, addr{base: base, index: rowStride}), append(pointers, base)
	}
	return rows, pointers
}

// emitRotate keeps the row that two consecutive rotations share in registers.
func emitRotate(p *program) {
	top, cols := p.allocInt(pointerAddr(0)), p.allocInt(countAddr(1))
	for _, width := range []int{4, 2} {
		p.emitLoop(cols, width*p.laneCount(), func() {
			upper, lower, rotation := p.allocCopy(top), p.allocCopy(top), p.allocInt(pointerAddr(1))
			sharedRow := make([]vec, width)
			for i := range sharedRow {
				sharedRow[i] = p.allocLoaded(addrAt(top, i*p.vectorBytes()))
			}
			p.emitRepeat(countAddr(0), func() {
				cos, sin, next, rotated := p.allocVec(), p.allocVec(), p.allocVec(), p.allocVec()
				p.broadcast(cos, addrAt(rotation, 0))
				p.broadcast(sin, addrAt(rotation, p.elementBytes))
				p.addFromMemory(lower, strideAddr(0))
				for i, x := range sharedRow {
					p.load(next, addrAt(lower, i*p.vectorBytes()))
					p.emitBinary(opMul, rotated, next, sin)
					p.emitBinary(opAddProduct, rotated, x, cos)
					p.store(addrAt(upper, i*p.vectorBytes()), rotated)
					p.emitBinary(opMul, next, next, cos)
					p.emitBinary(opSubProduct, next, x, sin)
					p.move(x, next)
				}
				p.addFromMemory(upper, strideAddr(0))
				p.addConst(rotation, 2*p.elementBytes)
			})
			for i, x := range sharedRow {
				p.store(addrAt(upper, i*p.vectorBytes()), x)
			}
			p.addConst(top, width*p.vectorBytes())
		})
	}
}

func emitButterflies(p *program) {
	const realBytes = 64 // bytes of real parts in a row; the imaginary parts follow
	group := p.allocInt(pointerAddr(0))
	p.emitRepeat(countAddr(0), func() {
		var row [4]reg
		for i := range row {
			row[i] = p.allocCopy(group)
			p.addFromMemory(group, strideAddr(0))
		}
		twiddles := p.allocInt(pointerAddr(1))
		p.emitRepeat(countAddr(1), func() {
			for offset := 0; offset < realBytes; offset += p.vectorBytes() {
				p.withScope(func() { emitButterfly(p, row, twiddles, offset, offset+realBytes) })
			}
			for _, r := range row {
				p.addConst(r, 2*realBytes)
			}
			p.addConst(twiddles, 6*p.elementBytes)
		})
	})
}

func emitButterfly(p *program, row [4]reg, twiddles reg, re, im int) {
	var x, y [4]vec
	for i, r := range row {
		x[i], y[i] = p.allocLoaded(addrAt(r, re)), p.allocLoaded(addrAt(r, im))
	}
	temp, tempIm, cos, sin := p.allocVec(), p.allocVec(), p.allocVec(), p.allocVec()
	emitSumAndDifference := func(a, b *vec) {
		p.emitBinary(opSub, temp, *a, *b)
		p.emitBinary(opAdd, *a, *a, *b)
		*b, temp = temp, *b
	}
	for _, v := range []*[4]vec{&x, &y} {
		emitSumAndDifference(&v[0], &v[2])
		emitSumAndDifference(&v[1], &v[3])
		emitSumAndDifference(&v[0], &v[1])
	}
	emitSumAndDifference(&x[2], &y[3])
	emitSumAndDifference(&y[2], &x[3])
	p.store(addrAt(row[0], re), x[0])
	p.store(addrAt(row[0], im), y[0])
	for i, z := range [][2]vec{{x[1], y[1]}, {x[2], x[3]}, {y[3], y[2]}} {
		p.broadcast(cos, addrAt(twiddles, 2*i*p.elementBytes))
		p.broadcast(sin, addrAt(twiddles, (2*i+1)*p.elementBytes))
		p.emitBinary(opMul, temp, z[0], cos)
		p.emitBinary(opSubProduct, temp, z[1], sin)
		p.emitBinary(opMul, tempIm, z[0], sin)
		p.emitBinary(opAddProduct, tempIm, z[1], cos)
		p.store(addrAt(row[i+1], re), temp)
		p.store(addrAt(row[i+1], im), tempIm)
	}
}

// emitTranspose copies four columns of operand 4 to the rows at operands 0 to 3. It stores
// them in reverse order, so that a caller that needs fewer than four can repeat a pointer.
func emitTranspose(p *program) {
	dst := make([]reg, 4)
	for i := range dst {
		dst[i] = p.allocInt(pointerAddr(i))
	}
	src, rowStride := p.allocInt(pointerAddr(4)), p.allocInt(strideAddr(4))
	p.forEachVector(dst, func() {
		v, t := [4]vec{p.allocVec(), p.allocVec(), p.allocVec(), p.allocVec()}, [4]vec{p.allocVec(), p.allocVec(), p.allocVec(), p.allocVec()}
		for row := 0; row < p.laneCount(); row += 2 {
			p.loadQuad(v[row%4], row/4, addr{base: src})
			p.loadQuad(v[row%4+1], row/4, addr{base: src, index: rowStride})
			p.addFromMemory(src, strideAddr(5))
		}
		for i := 0; i < 4; i += 2 {
			p.emitBinary(opZipLow4, t[i/2], v[i], v[i+1])
			p.emitBinary(opZipHigh4, t[i/2+2], v[i], v[i+1])
		}
		for i := 3; i >= 0; i-- {
			p.emitBinary(opZipLow8+binaryOp(i%2), v[i], t[i&2], t[i&2+1])
			p.store(addrAt(dst[i], 0), v[i])
		}
	})
}
