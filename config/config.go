// Package config turns the bytes of a config file into a valid Config, or into
// every problem it has, each with its line. It opens none of the files that a
// config names.
package config

import (
	"net/url"
	"time"
)

// Config is a valid configuration with every default filled in and every path
// made absolute. Requests share it without a lock, so it is never changed.
type Config struct {
	// File is the absolute path it was read from; empty when made from flags.
	File     string
	Listen   Listen
	Admin    Admin
	Log      Log
	Shutdown Shutdown
	State    State
	Audit    Audit
	Peers    Peers
	Webhooks []Webhook
	// Warnings name settings that are valid but probably not what was meant.
	Warnings []string
}

// Adaptive is a setting that may be left to Breakwater. With Auto, Value is the
// figure to start from or fall back on. Without it, Value holds exactly.
type Adaptive[T comparable] struct {
	Value T
	Auto  bool
}

// Listen is where kube-apiserver sends reviews.
type Listen struct {
	Address string
	// Insecure waives TLS off loopback, and client certificates in front of an
	// upstream that has credentials.
	Insecure bool
	HTTP2    bool
	TLS      ListenTLS
}

// ListenTLS is off when CertFile is empty.
type ListenTLS struct {
	CertFile     string
	KeyFile      string
	ClientCAFile string
	// MinVersion is a crypto/tls version.
	MinVersion uint16
	// CipherSuites are crypto/tls identifiers, for TLS 1.2. Empty means Go's choice.
	CipherSuites []uint16
	// ClientNames are the names that a client certificate may have. Empty means any.
	ClientNames []string
	// ServerName is a name that the certificate must be valid for. Empty means any.
	ServerName string
}

// Admin is where probes, metrics and status are served.
type Admin struct {
	Address string
	// Socket is a unix socket, the only way to purge. Empty means none.
	Socket string
}

// Log says what is written to standard error.
type Log struct {
	Level  LogLevel
	Format LogFormat
}

// LogLevel is the least severe level that is logged.
type LogLevel string

// The log levels.
const (
	LevelDebug LogLevel = "debug"
	LevelInfo  LogLevel = "info"
	LevelWarn  LogLevel = "warn"
	LevelError LogLevel = "error"
)

// LogFormat is the encoding of a log line.
type LogFormat string

// The log formats.
const (
	FormatJSON    LogFormat = "json"
	FormatConsole LogFormat = "console"
)

// Shutdown times the drain that follows SIGTERM.
type Shutdown struct {
	Delay   time.Duration
	Timeout time.Duration
}

// State says where allows are kept across restarts. An empty Dir keeps none.
type State struct {
	Dir string
}

// Audit says where stale allows, revocations and purges are recorded. An empty
// File records none.
type Audit struct {
	File string
}

// AuditStdout is the Audit.File that means standard output.
const AuditStdout = "-"

// Peers are the other instances of one control plane. An empty Address means none.
type Peers struct {
	Address string
	Join    []string
	KeyFile string
}

// Webhook is one protected webhook and the policy in front of it.
type Webhook struct {
	Name string
	// Path is a clean prefix of whole segments: "/" or "/a/b", never "/a/".
	Path     string
	Mode     Mode
	Upstream Upstream
	// Deadline on auto is how long the webhook may allow nobody, for token reviews.
	// Other kinds then get their caller's time.
	Deadline      Adaptive[time.Duration]
	Limits        Limits
	Breaker       Breaker
	Cache         Cache
	Canary        Canary
	Callback      Callback
	Refuse        []RefuseRule
	Authorization Authorization
	Admission     Admission
}

// Mode says whether a webhook is protected or only measured.
type Mode string

// The modes.
const (
	ModeEnforce Mode = "enforce"
	ModeObserve Mode = "observe"
)

// Upstream is the real webhook. Exactly one of URL and Kubeconfig is set.
type Upstream struct {
	URL          *url.URL
	Kubeconfig   string
	TLS          UpstreamTLS
	Timeout      time.Duration
	DenyStatuses []int
	// Replicas are the addresses to dial in place of the URL's own.
	Replicas []string
	// Identity names the webhook to peers whose URLs for it differ.
	Identity string
	// Attempts is the most calls for one review. Under 2 there are no retries.
	Attempts int
}

// UpstreamTLS goes with an https Upstream.URL.
type UpstreamTLS struct {
	CAFile     string
	CertFile   string
	KeyFile    string
	ServerName string
}

// Limits bound the load that reaches the webhook.
type Limits struct {
	// MaxConcurrent is where each replica's limit starts, and GrowTo the most that
	// it may learn. A GrowTo that is no higher means no growth.
	MaxConcurrent, GrowTo Adaptive[int]
	MaxQueue              int
	// MaxQueueWait on auto lets a review wait as long as its deadline does.
	MaxQueueWait Adaptive[time.Duration]
	// MaxBodySize is in bytes. It never applies to audit batches, which are streamed.
	MaxBodySize Adaptive[int]
	// MaxPerSecond is zero when calls are not paced.
	MaxPerSecond float64
}

// DefaultMaxBodySize is several times the largest admission review.
const DefaultMaxBodySize = 20 << 20

// Breaker says when a circuit opens, and for how long.
type Breaker struct {
	// Failures in a row open a circuit, errors included. On auto, only silence does.
	Failures Adaptive[int]
	OpenFor  time.Duration
}

// Cache holds the lifetimes of token verdicts, and the budgets that token and
// access verdicts each get.
type Cache struct {
	AllowTTL time.Duration
	// DenyTTL on auto is earned only by repeating, if kube-apiserver would not cache the denial.
	DenyTTL  Adaptive[time.Duration]
	StaleFor time.Duration
	// StaleAfter, if StaleAfterSet, is the longest wait of a caller who has a stale answer.
	StaleAfter    time.Duration
	StaleAfterSet bool
	// MaxBytes bounds the size of the allows. On auto, all three share the process's memory budget.
	MaxAllows, MaxDenials, MaxBytes Adaptive[int]
}

// Canary names a token that must always pass. An empty TokenFile means none.
type Canary struct {
	TokenFile string
}

// Callback names the token with which the webhook calls kube-apiserver. An empty
// TokenFile means none.
type Callback struct {
	TokenFile string
}

// RefuseRule denies tokens whatever the webhook would say. Exactly one field is set.
type RefuseRule struct {
	// The tags are part of the state file's format.
	Issuer string `json:"issuer,omitzero"`
	Prefix string `json:"prefix,omitzero"`
	User   string `json:"user,omitzero"`
	// TokenSHA256 is in lower-case hexadecimal.
	TokenSHA256 string `json:"tokenSHA256,omitzero"`
}

// Authorization is the policy for SubjectAccessReview.
type Authorization struct {
	OnFailure OnFailure
	AllowTTL  time.Duration
	DenyTTL   time.Duration
	StaleFor  time.Duration
}

// Admission is the policy for AdmissionReview.
type Admission struct {
	OnFailure OnFailure
}

// OnFailure is the reply to a review that could not be put to the webhook.
type OnFailure string

// The failure policies.
const (
	// OnFailureAuto refuses a review that Breakwater itself turned away, and gives
	// an error when the webhook has failed.
	OnFailureAuto  OnFailure = "auto"
	OnFailureError OnFailure = "error"
	OnFailureDeny  OnFailure = "deny"
)
