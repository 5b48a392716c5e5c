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
	Webhooks []Webhook
	// Warnings name settings that are valid but probably not what was meant.
	Warnings []string
}

// Listen is where kube-apiserver sends reviews.
type Listen struct {
	Address string
	// Insecure waives TLS off loopback, and client certificates in front of an
	// upstream that has credentials.
	Insecure bool
	TLS      ListenTLS
}

// ListenTLS is off when CertFile is empty.
type ListenTLS struct {
	CertFile     string
	KeyFile      string
	ClientCAFile string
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

// Webhook is one protected webhook and the policy in front of it.
type Webhook struct {
	Name string
	// Path is a clean prefix of whole segments: "/" or "/a/b", never "/a/".
	Path     string
	Mode     Mode
	Upstream Upstream
	Deadline time.Duration
	// DeadlineSet is false when Deadline is the default. Admission reviews then
	// take theirs from the caller.
	DeadlineSet   bool
	Limits        Limits
	Breaker       Breaker
	Cache         Cache
	Canary        Canary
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
	MaxConcurrent int
	MaxQueue      int
	MaxQueueWait  time.Duration
	// MaxPerSecond is zero when calls are not paced.
	MaxPerSecond float64
}

// Breaker says when a circuit opens, and for how long.
type Breaker struct {
	Failures int
	OpenFor  time.Duration
}

// Cache holds the lifetimes of token verdicts, and the budgets that token and
// access verdicts each get.
type Cache struct {
	AllowTTL   time.Duration
	DenyTTL    time.Duration
	StaleFor   time.Duration
	MaxAllows  int
	MaxDenials int
}

// Canary names a token that must always pass. An empty TokenFile means none.
type Canary struct {
	TokenFile string
}

// RefuseRule denies tokens without a call. Exactly one field is set.
type RefuseRule struct {
	Issuer string
	Prefix string
}

// Authorization is the policy for SubjectAccessReview.
type Authorization struct {
	OnFailure OnFailure
	// OnFailureSet is false when the operator has not chosen.
	OnFailureSet bool
	AllowTTL     time.Duration
	DenyTTL      time.Duration
	StaleFor     time.Duration
}

// Admission is the policy for AdmissionReview.
type Admission struct {
	OnFailure OnFailure
}

// OnFailure is the reply to a review that could not be put to the webhook.
type OnFailure string

// The failure policies.
const (
	OnFailureError OnFailure = "error"
	OnFailureDeny  OnFailure = "deny"
)
