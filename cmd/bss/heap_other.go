//go:build !linux

package main

func reserveHugePages() {}
