package main

import "runtime"

// raiseStackFloor parks a goroutine with a deep stack, and never returns. Go starts
// each goroutine with a stack of the average size. net/http's HTTP/2 server starts
// several for each review, and growing theirs costs a tenth of a cache hit. With
// thousands of connections the average, and so each one's memory, is as without this.
func raiseStackFloor() { parkUnder(4) }

// parkUnder takes several frames, since the compiler would move one large array to the heap.
func parkUnder(frames int) {
	if frames == 0 {
		select {}
	}
	var ballast [64 << 10]byte
	parkUnder(frames - 1)
	runtime.KeepAlive(&ballast)
}
