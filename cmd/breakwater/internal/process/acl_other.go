//go:build !linux

package process

func readACL(string) []byte { return nil }
