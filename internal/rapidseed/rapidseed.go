// Package rapidseed fixes the seed of the property tests of a package that imports it, so that
// they are deterministic. Pass -rapid.seed=0 to go test for a random seed.
package rapidseed

import (
	"flag"

	_ "pgregory.net/rapid" // declares the flag
)

func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}
