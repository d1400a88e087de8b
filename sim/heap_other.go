//go:build !linux

package sim

func preferHugePages(int) {}
