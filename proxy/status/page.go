// Package status holds what the /status page holds. Each part of the proxy fills
// its own piece, and the status and doctor commands read the whole.
package status

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/breakwater/breakwater/config"
)

// Page is the /status page.
type Page struct {
	Version  string    `json:"version"`
	Started  time.Time `json:"started"`
	Draining bool      `json:"draining"`
	Config   Config    `json:"config"`
	Reload   Reload    `json:"reload"`
	Webhooks []Webhook `json:"webhooks"`
	// Handshakes are those of the review listener, which every webhook shares.
	Handshakes Handshakes `json:"handshakes"`
	Audit      *Audit     `json:"audit,omitempty"`
	Peers      *Peers     `json:"peers,omitempty"`
	// State is nil if there is no state.dir.
	State *State `json:"state,omitempty"`
}

// Config is the config that is running.
type Config struct {
	// Fingerprint is the same on nodes that run the same config.
	Fingerprint string `json:"fingerprint"`
	// AwaitRestart are the keys whose change in the file has not been applied.
	AwaitRestart []config.Key `json:"awaitRestart,omitempty"`
}

// Reload is how the last attempt to load the files went.
type Reload struct {
	// OK is false while the files on disk are not the ones serving.
	OK    bool      `json:"ok"`
	At    time.Time `json:"at"`
	Error string    `json:"error,omitempty"`
}

// Handshakes is the TLS handshakes that failed on the review listener. A
// port check, which connects and hangs up, is not among them.
type Handshakes struct {
	// Failed counts the last minute.
	Failed int `json:"failed"`
	// LastCause and LastAt describe the latest failure, however long ago. A cause
	// that starts with "remote error" is the caller's complaint about this listener.
	LastCause string    `json:"lastCause,omitempty"`
	LastAt    time.Time `json:"lastAt,omitzero"`
}

// Audit is the state of the audit trail.
type Audit struct {
	// Written and Lost count lines since the process started.
	Written uint64 `json:"written"`
	Lost    uint64 `json:"lost"`
	// Error is why the last attempt to open or write the file failed, if it did.
	Error string `json:"error,omitempty"`
}

// Word is a value of T, spelt as the page and the metrics spell it.
type Word[T fmt.Stringer] string

// WordFor spells a value.
func WordFor[T fmt.Stringer](value T) Word[T] { return Word[T](value.String()) }

// Is reports whether this is the word for a value.
func (w Word[T]) Is(value T) bool { return w == WordFor(value) }

// Roughly is a number of seconds to two figures, which is as well as latency is known.
func Roughly(seconds float64) time.Duration {
	exact, unit := time.Duration(seconds*float64(time.Second)), time.Microsecond
	for exact >= 100*unit {
		unit *= 10
	}
	return exact.Round(unit)
}

// Count is a number with its noun, which takes an s in the plural.
func Count[N int | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// State is how saving the state file has gone.
type State struct {
	// Error is why the last save failed, and is empty if it did not.
	Error        string    `json:"error,omitempty"`
	FailingSince time.Time `json:"failingSince,omitzero"`
	LastSaved    time.Time `json:"lastSaved,omitzero"`
}

// JSON encodes a value of this program's own, and ends the line. It escapes more than
// JSON demands, so that no name can steer a terminal or reorder the text around it.
func JSON[T any](value T, indent string) (text []byte) {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // none of those types can fail
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsPrint(r) {
			text = append(text, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			text = fmt.Appendf(text, `\u%04x`, unit)
		}
	}
	return text
}
