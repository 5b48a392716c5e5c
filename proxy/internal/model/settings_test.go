package model

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"time"
)

const (
	upstreamTimeout = 14 * time.Second
	denyTTL         = 10 * time.Second
	// The first two are one webhook, and only they are ever given an identity.
	mainHost, aliasHost, otherHost = "main.test", "alias.test", "other.test"
	firstReplica, secondReplica    = "192.0.2.1:80", "192.0.2.2:80"
)

// settings are one instance's config. A zero number is a key left out.
type settings struct {
	name, host                          string
	removed                             bool
	identity, replicas, canary, observe bool
	limit, queue                        int
	deadline, staleAfter                time.Duration
	tokens, access                      lifetimes
	onFailure                           onFailure
	refuse                              rule
	// rotation counts the steps of key rotations so far, three to each key.
	rotation int
}

type lifetimes struct{ allowTTL, staleFor time.Duration }

type onFailure string

const failAuto, failError, failDeny onFailure = "auto", "error", "deny"

// rule is a refuse rule, with at most one field set.
type rule struct {
	user, issuer, prefix string
	hashOf               *token
}

func (r rule) matches(q question) bool {
	t := q.token
	return t != nil && (r.user == t.user || r.hashOf == t ||
		r.issuer != "" && r.issuer == t.issuer || r.prefix != "" && strings.HasPrefix(t.text, r.prefix))
}

func (r rule) String() string {
	switch {
	case r.user != "":
		return "{user: " + r.user + "}"
	case r.issuer != "":
		return "{issuer: '" + r.issuer + "'}"
	case r.prefix != "":
		return "{prefix: " + r.prefix + "}"
	case r.hashOf != nil:
		return fmt.Sprintf("{tokenSHA256: '%x'}", sha256.Sum256([]byte(r.hashOf.text)))
	}
	return ""
}

func (s settings) lifetimes(k kind) lifetimes {
	if k == login {
		return s.tokens
	}
	return s.access
}

// life is the bound that `check` prints.
func (s settings) life(k kind) time.Duration {
	return s.lifetimes(k).allowTTL + s.lifetimes(k).staleFor
}

// upstream is what allows belong to.
func (s settings) upstream() string {
	if s.identity && s.host != otherHost {
		return "legacy"
	}
	return s.host
}

// String is the webhook's entry in the config.
func (s settings) String() string {
	if s.removed {
		return "{path: /elsewhere, upstream: {url: 'http://elsewhere.test'}}"
	}
	when := func(set bool, format string, args ...any) string {
		if !set {
			return ""
		}
		return fmt.Sprintf(format, args...)
	}
	return fmt.Sprintf("{name: %s, upstream: {url: 'http://%s', timeout: %s", s.name, s.host, upstreamTimeout) +
		when(s.upstream() != s.host, ", identity: %s", s.upstream()) +
		when(s.replicas, ", replicas: ['%s', '%s']", firstReplica, secondReplica) + "}" +
		when(s.observe, ", mode: observe") +
		when(s.canary, ", canary: {tokenFile: canary}") +
		when(s.deadline > 0, ", deadline: %s", s.deadline) +
		when(s.limit > 0, ", limits: {maxConcurrent: %d, maxQueue: %d}", s.limit, s.queue) +
		when(s.refuse != rule{}, ", refuse: [%s]", s.refuse) +
		fmt.Sprintf(", cache: {allowTTL: %s, staleFor: %s", s.tokens.allowTTL, s.tokens.staleFor) +
		when(s.staleAfter > 0, ", staleAfter: %s", s.staleAfter) + "}" +
		fmt.Sprintf(", authorization: {allowTTL: %s, staleFor: %s, onFailure: %s}", s.access.allowTTL, s.access.staleFor, s.onFailure) +
		fmt.Sprintf(", admission: {onFailure: %s}}", s.onFailure)
}

// keyFile follows docs/peers.md: add the new key, swap the two, remove the old.
func (s settings) keyFile() (text string) {
	old := byte(1 + s.rotation/3)
	for _, key := range [][]byte{{old}, {old, old + 1}, {old + 1, old}}[s.rotation%3] {
		text += base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{key}, 32)) + "\n"
	}
	return text
}

func (w *world) drawSettings() settings {
	s := settings{
		name: "legacy", host: mainHost, onFailure: failAuto,
		tokens: lifetimes{5 * time.Second, time.Minute}, access: lifetimes{4 * time.Second, 40 * time.Second},
	}
	for _, change := range []func(*world) edit{setIdentity, setReplicas, setCanary, setLimit, setDeadline, setStaleAfter, setOnFailure} {
		change(w)(&s)
	}
	return s
}

// edit is a change that has been drawn, so that it is the same on each instance.
type edit func(*settings)

func set[T any](field func(*settings) *T, choices ...T) func(*world) edit {
	return func(w *world) edit {
		value := pick(w, choices...)
		return func(s *settings) { *field(s) = value }
	}
}

var (
	setName       = set(func(s *settings) *string { return &s.name }, "legacy", "renamed")
	setHost       = set(func(s *settings) *string { return &s.host }, mainHost, mainHost, aliasHost, otherHost)
	setRemoved    = set(func(s *settings) *bool { return &s.removed }, false, false, false, true)
	setIdentity   = set(func(s *settings) *bool { return &s.identity }, false, false, true)
	setReplicas   = set(func(s *settings) *bool { return &s.replicas }, false, false, false, true)
	setCanary     = set(func(s *settings) *bool { return &s.canary }, false, false, true)
	setMode       = set(func(s *settings) *bool { return &s.observe }, false, false, true)
	setDeadline   = set(func(s *settings) *time.Duration { return &s.deadline }, 0, 0, 0, time.Second, 5*time.Second)
	setStaleAfter = set(func(s *settings) *time.Duration { return &s.staleAfter }, 0, 0, 5*time.Millisecond)
	setOnFailure  = set(func(s *settings) *onFailure { return &s.onFailure }, failAuto, failAuto, failError, failDeny)
)

func setLimit(w *world) edit {
	limit, queue := pick(w, 0, 0, 1, 2, 4), pick(w, 2, 100)
	return func(s *settings) { s.limit, s.queue = limit, queue }
}

func setLifetimes(w *world) edit {
	draw := func() lifetimes {
		return lifetimes{pick(w, time.Second, 5*time.Second, 20*time.Second), pick(w, 0, 8*time.Second, time.Minute, 3*time.Minute)}
	}
	tokens := draw()
	access := pick(w, tokens, draw())
	return func(s *settings) { s.tokens, s.access = tokens, access }
}

func liftRule(*world) edit { return func(s *settings) { s.refuse = rule{} } }

// setRule aims at the last token to be asked about.
func setRule(w *world) edit {
	t := cmp.Or(w.lastAsked().token, w.tokens[0])
	r := pick(w, rule{hashOf: t}, rule{user: t.user}, rule{hashOf: t}, pick(w, rule{issuer: issuer}, rule{prefix: t.text[:8]}))
	return func(s *settings) { s.refuse = r }
}
