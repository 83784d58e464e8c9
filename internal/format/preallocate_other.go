//go:build !linux

package format

import "os"

func preallocate(*os.File, int64, int64) {}
