package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/status"
)

// maxName bounds a name, and with it the memory that the queue can hold.
const maxName = 512

// sort is what a line records.
type sort string

const (
	staleAllow sort = "stale_allow"
	revocation sort = "revocation"
	refusal    sort = "refusal"
	purge      sort = "purge"
	linesLost  sort = "lines_lost"
)

// line is the trail's format. Fields that do not apply are left out.
type line struct {
	Time        time.Time     `json:"time"`
	Event       sort          `json:"event"`
	Webhook     string        `json:"webhook,omitempty"`
	Kind        string        `json:"kind,omitempty"`
	User        string        `json:"user,omitempty"`
	TokenSHA256 string        `json:"tokenSHA256,omitempty"`
	All         bool          `json:"all,omitempty"`
	AgeSeconds  *float64      `json:"ageSeconds,omitempty"`
	Cause       event.Outcome `json:"cause,omitempty"`
	Origin      string        `json:"origin,omitempty"`
	ByPeer      bool          `json:"byPeer,omitempty"`
	Peer        string        `json:"peer,omitempty"`
	Allows      *int          `json:"allows,omitempty"`
	Denials     *int          `json:"denials,omitempty"`
	Lines       uint64        `json:"lines,omitempty"`
}

// Request records a stale allow, or a refusal by user or hash. It ignores any
// other request, and a refusal by issuer or prefix, which is what floods get.
func (t *Trail) Request(webhook string, e *event.Request) {
	t.History.Request(webhook, e)
	var l line
	switch {
	case e.Outcome == event.StaleAllow:
		l = line{Event: staleAllow, User: e.User, AgeSeconds: seconds(e.Age), Cause: e.Cause, Origin: e.Origin.String()}
	case e.Outcome == event.Refused && e.Rule.User != "":
		l = line{Event: refusal, User: e.Rule.User}
	case e.Outcome == event.Refused && e.Rule.TokenSHA256 != "":
		l = line{Event: refusal, User: e.User, TokenSHA256: e.Rule.TokenSHA256}
	default:
		return
	}
	if token := e.Review.Token.Reveal(); token != "" {
		l.User = strings.ReplaceAll(l.User, token, e.Review.Token.String())
	}
	l.Webhook, l.Kind = webhook, e.Review.Kind.String()
	t.add(l, maxQueued-keptBack)
}

// Revocation records the end of a standing allow.
func (t *Trail) Revocation(webhook string, e event.Revocation) {
	t.History.Revocation(webhook, e)
	t.add(line{
		Event: revocation, Webhook: webhook, Kind: e.Kind.String(), User: e.User,
		AgeSeconds: seconds(e.Age), Origin: e.Origin.String(), ByPeer: e.ByPeer,
	}, maxQueued-keptBack/2)
}

// Purge records a purge. A token is named as a refuse rule would name it.
func (t *Trail) Purge(e event.Purge) {
	l := line{Event: purge, User: e.User, All: e.All, ByPeer: e.Peer != "", Peer: e.Peer, Allows: &e.Allows, Denials: &e.Denials}
	if token := e.Token.Reveal(); token != "" {
		sum := sha256.Sum256([]byte(token))
		l.TokenSHA256 = hex.EncodeToString(sum[:])
	}
	t.add(l, maxQueued)
}

func seconds(d time.Duration) *float64 { return new(float64(d.Milliseconds()) / 1000) }

func shorten(name string) string {
	if len(name) <= maxName {
		return name
	}
	return name[:maxName] + "…"
}

func (l *line) appendTo(dst []byte) []byte {
	if l == nil {
		return dst
	}
	return append(dst, status.JSON(l, "")...)
}
