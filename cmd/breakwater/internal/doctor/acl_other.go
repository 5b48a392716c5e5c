//go:build !linux

package doctor

func readACL(string) []byte { return nil }
