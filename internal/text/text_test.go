package text

import "fmt"

func ExampleFormatList() {
	fmt.Println(FormatList([]string{"Fp1", "Fp2"}))
	fmt.Println(FormatList(make([]int, 15)))
	// Output:
	// Fp1, Fp2
	// 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 and 3 more
}

func ExampleFormatCount() {
	fmt.Println(FormatCount(1, "source"), FormatCount(0, "source"), FormatCount(2, "pass"), FormatCount(3, "epoch"), FormatCount(3, "batch"))
	// Output: 1 source 0 sources 2 passes 3 epochs 3 batches
}

func ExampleEscapeCell() {
	fmt.Println(EscapeCell("=1+1"), EscapeCell("-x"), EscapeCell("Fp1"))
	// Output: '=1+1 '-x Fp1
}
