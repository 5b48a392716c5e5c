//go:build profile

package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"time"
)

// This file is in no release: only `make profile` builds it. It writes CPU profiles
// into $BREAKWATER_PROFILES as it goes, because a benchmark ends its proxy with SIGKILL.
func init() {
	go func() {
		for n := 0; ; n++ {
			name := filepath.Join(os.Getenv("BREAKWATER_PROFILES"), fmt.Sprintf("%d-%d.pprof", os.Getpid(), n))
			if err := profileInto(name); err != nil {
				fmt.Fprintln(os.Stderr, "profile:", err)
				os.Exit(exitFailure)
			}
		}
	}()
}

func profileInto(name string) error {
	var profile bytes.Buffer
	if err := pprof.StartCPUProfile(&profile); err != nil {
		return err
	}
	time.Sleep(2 * time.Second)
	pprof.StopCPUProfile()
	if err := os.WriteFile(name+".part", profile.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(name+".part", name)
}
