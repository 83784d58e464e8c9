package blockpool

import "testing"

func TestBlocksInUseDoNotShareMemory(t *testing.T) {
	released := Get(2, 100)
	Release(&released)
	Release(&released) // has no effect
	first, second := Get(3, 20), Get(3, 20)
	first.Row(0)[0], second.Row(0)[0] = 1, 2
	if first.Row(0)[0] != 1 || first.Rows != 3 || first.Cols != 20 || released.Data != nil {
		t.Errorf("got the blocks %v and %v, after releasing %v", first, second, released)
	}
}

func TestLargeBlockIsNotPooled(t *testing.T) {
	block := Get(2, maxPooledValues)
	if Release(&block); block.Rows != 2 {
		t.Error("a block above maxPooledValues was released")
	}
}
