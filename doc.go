// Package bss does blind source separation: it recovers the sources of mixed signals by independent component
// analysis and related methods, and estimates the quality of the result.
//
// [Separate] does the whole job in memory, and [SeparateFiles] does it file to file. [Fit] estimates a [Model]
// that can be saved and applied to other data. The stages are packages of their own: whiten, nlpca, lmser and
// room. Package audio reads and writes files, and metrics scores a result against known sources.
//
// In exported names, a frame is one sample of every channel.
package bss
