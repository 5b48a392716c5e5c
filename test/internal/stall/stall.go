// Package stall plays clients that send large headers and never finish them.
package stall

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// Style is a way to leave headers unfinished.
type Style string

// The styles. Those for HTTP/2 need TLS.
const (
	// TinyFields costs net/http the most memory for each byte.
	TinyFields Style = "HTTP/1.1, many small fields"
	// Pipelined hides those fields behind a whole request.
	Pipelined Style = "HTTP/1.1, behind a request"
	// Continued is a header block whose last frame never comes.
	Continued Style = "HTTP/2, no last frame"
	// BesideStream does the same while an earlier stream waits for its body.
	BesideStream Style = "HTTP/2, beside an open stream"
	// HugeFrame announces a frame of a megabyte, and sends a part of it.
	HugeFrame Style = "HTTP/2, half a frame"
)

// Styles lists them all.
func Styles() []Style { return []Style{TinyFields, Pipelined, Continued, BesideStream, HugeFrame} }

// HTTP2 reports whether the style needs HTTP/2.
func (s Style) HTTP2() bool { return s != TinyFields && s != Pipelined }

const (
	// size is just under the 32 KiB that the proxy allows.
	size     = 30 << 10
	frame    = 16 << 10
	patience = 30 * time.Second
	dialers  = 16
)

func (s Style) opening() []byte {
	var out, block bytes.Buffer
	if !s.HTTP2() {
		if s == Pipelined {
			out.WriteString("POST / HTTP/1.1\r\nHost: breakwater\r\nContent-Length: 0\r\n\r\n")
		}
		out.WriteString("POST / HTTP/1.1\r\nHost: breakwater\r\n")
		for i := int64(0); out.Len() < size; i++ {
			fmt.Fprintf(&out, "%s:\n", strconv.FormatInt(i, 36))
		}
		return out.Bytes()
	}
	// Writes to a buffer cannot fail.
	out.WriteString(http2.ClientPreface)
	frames, fields := http2.NewFramer(&out, nil), hpack.NewEncoder(&block)
	_ = frames.WriteSettings()
	for _, field := range [][2]string{{":method", "POST"}, {":scheme", "https"}, {":authority", "breakwater"}, {":path", "/"}} {
		_ = fields.WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true})
	}
	if s == BesideStream {
		_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndHeaders: true})
	}
	if s == HugeFrame {
		whole := out.Len()
		_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 3, BlockFragment: make([]byte, 1<<20)})
		return out.Bytes()[:whole+16*size]
	}
	_ = fields.WriteField(hpack.HeaderField{Name: "x-large", Value: string(bytes.Repeat([]byte("~"), size))})
	_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 3, BlockFragment: block.Next(frame)})
	_ = frames.WriteContinuation(3, false, block.Bytes())
	return out.Bytes()
}

// Crowd is the clients' connections.
type Crowd []net.Conn

// Gather returns once n clients have each connected and sent what they will. A
// nil trust means plain TCP. The server may hang up on any of them.
func Gather(address string, trust *tls.Config, style Style, n int) (Crowd, error) {
	if trust != nil {
		trust = trust.Clone()
		// Of the key exchanges, this one makes thousands of handshakes cheapest.
		trust.CurvePreferences, trust.NextProtos = []tls.CurveID{tls.CurveP256}, []string{"http/1.1"}
		trust.ServerName, _, _ = net.SplitHostPort(address)
		if style.HTTP2() {
			trust.NextProtos = []string{"h2"}
		}
	}
	crowd, errs, opening := make(Crowd, n), make([]error, dialers), style.opening()
	var dialing sync.WaitGroup
	for d := range dialers {
		dialing.Go(func() {
			for i := d; i < n && errs[d] == nil; i += dialers {
				crowd[i], errs[d] = join(address, trust, opening)
			}
		})
	}
	dialing.Wait()
	return crowd, errors.Join(errs...)
}

func join(address string, trust *tls.Config, opening []byte) (net.Conn, error) {
	raw, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		return nil, err
	}
	// A reset at the end leaves no port in TIME_WAIT.
	err = errors.Join(raw.(*net.TCPConn).SetLinger(0), raw.SetDeadline(time.Now().Add(patience)))
	conn := raw
	if trust != nil {
		secure := tls.Client(raw, trust)
		conn, err = secure, errors.Join(err, secure.Handshake())
	}
	_, _ = conn.Write(opening) // Being cut off is a fair answer.
	return raw, err
}

// Leave closes every connection.
func (c Crowd) Leave() {
	for _, conn := range c {
		if conn != nil {
			_ = conn.Close()
		}
	}
}
