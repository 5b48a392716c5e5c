package faults

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
)

// A badReply spoils a good one. Most send the whole of it first, so that a proxy
// that settled for what it had read would be caught inventing an allow.
type badReply func(w http.ResponseWriter, r *http.Request, good []byte)

func (bad badReply) script(c fakehook.Call) fakehook.Reply {
	return fakehook.Reply{Raw: func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		bad(w, r, fakehook.Healthy(c).Body)
	}}
}

// reset sends a TCP reset, or on HTTP/2 resets the stream.
func reset(w http.ResponseWriter, _ *http.Request, _ []byte) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	abort(conn)
}

func abort(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok { // admission calls take HTTP/1.1 over TLS
		conn = secure.NetConn()
	}
	_ = conn.(*net.TCPConn).SetLinger(0)
	_ = conn.Close()
}

func resetMidReply(w http.ResponseWriter, r *http.Request, good []byte) {
	send(w, good)
	reset(w, r, nil)
}

func neverSent(_ http.ResponseWriter, r *http.Request, _ []byte) { <-r.Context().Done() }

func dripped(w http.ResponseWriter, _ *http.Request, good []byte) {
	for data := good; send(w, data); data = []byte(" ") {
		time.Sleep(50 * time.Millisecond)
	}
}

func endless(w http.ResponseWriter, _ *http.Request, good []byte) {
	spaces := bytes.Repeat([]byte(" "), 64<<10)
	for data := good; send(w, data); {
		data = spaces
	}
}

func hugeHeaders(w http.ResponseWriter, _ *http.Request, good []byte) {
	for i := range 256 {
		w.Header().Set(fmt.Sprint("X-Padding-", i), strings.Repeat("x", 1<<10))
	}
	send(w, good)
}

// gzipBomb is about 2 MiB that inflate to 2 GiB. A reader takes gzip members
// that follow one another as one stream.
func gzipBomb(w http.ResponseWriter, _ *http.Request, good []byte) {
	w.Header().Set("Content-Encoding", "gzip")
	send(w, bomb(good))
}

func bomb(prefix []byte) []byte {
	return append(compress(prefix), bytes.Repeat(compress(bytes.Repeat([]byte(" "), 1<<20)), 2<<10)...)
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	zipper := gzip.NewWriter(&out)
	_, _ = zipper.Write(data) // A buffer takes every write.
	_ = zipper.Close()
	return out.Bytes()
}

func deeplyNested(w http.ResponseWriter, _ *http.Request, good []byte) {
	send(w, withNesting(good, 400_000))
}

// withNesting adds a member of this many arrays, one within the other, to an object.
func withNesting(object []byte, depth int) []byte {
	return fmt.Appendf(nil, `%s,"deep":%s%s}`, object[:len(object)-1], strings.Repeat("[", depth), strings.Repeat("]", depth))
}

// send reports whether the proxy is still reading.
func send(w http.ResponseWriter, data []byte) bool {
	_, err := w.Write(data)
	return err == nil && http.NewResponseController(w).Flush() == nil
}
