// Package config turns the bytes of a config file into a valid Config, or into
// every problem it has, each with its line. It opens none of the files that a
// config names.
//
// The tags in config.go and webhook.go are the one definition of the format. Decoding,
// printing, the JSON Schema and the search for a misspelt key all read them:
//
//	key      the name in the file
//	is       the kind of value, or of a list's items, with its range or choices: see kindOf
//	default  as it would be written. A key with none is off unless it is given.
//	auto     for an Adaptive, the figure behind auto
//	max      for a list, the most items
//	doc      the description in the schema
package config

import "time"

// Config is a valid configuration with every default filled in and every path
// made absolute. Requests share it without a lock, so it is never changed.
type Config struct {
	// File is the absolute path it was read from; empty when made from flags.
	File string
	// Warnings name settings that are valid but probably not what was meant.
	Warnings []string

	APIVersion string    `key:"apiVersion" is:"oneOf breakwater/v1" default:"breakwater/v1" doc:"The format of this file."`
	Listen     Listen    `key:"listen" doc:"Where kube-apiserver sends reviews."`
	Admin      Admin     `key:"admin" doc:"Probes, metrics, status, purge and explain."`
	Log        Log       `key:"log" doc:"What is written to standard error."`
	Shutdown   Shutdown  `key:"shutdown" doc:"The drain that follows SIGTERM."`
	State      State     `key:"state" doc:"What is kept across restarts."`
	Audit      Audit     `key:"audit" doc:"The record of stale allows, revocations, refusals and purges."`
	Peers      Peers     `key:"peers" doc:"The other instances of one control plane."`
	Webhooks   []Webhook `key:"webhooks" max:"64" doc:"The webhooks to protect."`
}

// Listen is where kube-apiserver sends reviews.
type Listen struct {
	Address  string    `key:"address" is:"address" default:"127.0.0.1:9440" doc:"host:port. Off loopback it needs tls."`
	Insecure bool      `key:"insecure" is:"boolean" default:"false" doc:"Allow plain HTTP off loopback, and upstream credentials with no clientCAFile."`
	HTTP2    bool      `key:"http2" is:"boolean" default:"true" doc:"False serves HTTP/1.1 only, so that a Service spreads reviews over pods."`
	TLS      ListenTLS `key:"tls" doc:"TLS for the listener."`
}

// ListenTLS is off when CertFile is empty. The numbers are those of crypto/tls.
type ListenTLS struct {
	CertFile     string   `key:"certFile" is:"file" doc:"The serving certificate. Turns on TLS."`
	KeyFile      string   `key:"keyFile" is:"file" doc:"The key of certFile."`
	ServerName   string   `key:"serverName" is:"host" doc:"A name that certFile must be valid for."`
	ClientCAFile string   `key:"clientCAFile" is:"file" doc:"Callers need a certificate from this CA."`
	MinVersion   uint16   `key:"minVersion" is:"tlsVersion" default:"1.2" doc:"The oldest TLS version to accept."`
	CipherSuites []uint16 `key:"cipherSuites" is:"cipherSuite" max:"64" doc:"The TLS 1.2 suites to accept. With none, Go chooses."`
	ClientNames  []string `key:"clientNames" is:"text" max:"64" doc:"The names that a caller's certificate may have. With none, any."`
}

// Admin is where probes, metrics and status are served.
type Admin struct {
	Address string `key:"address" is:"address" default:"127.0.0.1:9441" doc:"host:port. Read-only and unauthenticated."`
	Socket  string `key:"socket" is:"file" doc:"A unix socket, which purge and explain need."`
}

// Log says what is written to standard error.
type Log struct {
	Level  LogLevel  `key:"level" is:"oneOf debug info warn error" default:"info" doc:"The least severe level that is logged."`
	Format LogFormat `key:"format" is:"oneOf json console" default:"json" doc:"The encoding of a line."`
}

// LogLevel is the name of one of zap's levels.
type LogLevel string

// LogFormat is the encoding of a log line.
type LogFormat string

// The default log level, and the log formats.
const (
	LevelInfo     LogLevel  = "info"
	FormatJSON    LogFormat = "json"
	FormatConsole LogFormat = "console"
)

// Shutdown times the drain that follows SIGTERM.
type Shutdown struct {
	Delay   time.Duration `key:"delay" is:"duration 0s 1h" default:"5s" doc:"How long to go on serving while /readyz fails."`
	Timeout time.Duration `key:"timeout" is:"duration 1ms 1h" default:"30s" doc:"Then, how long reviews in flight have to finish."`
}

// State keeps nothing if Dir is empty.
type State struct {
	Dir string `key:"dir" is:"file" doc:"The folder for saved allows. Treat it as a secret."`
}

// Audit records nothing if File is empty.
type Audit struct {
	File string `key:"file" is:"file" doc:"The file that gets it, or - for standard output."`
}

// AuditStdout is the Audit.File that means standard output.
const AuditStdout = "-"

// Peers are off if Address is empty.
type Peers struct {
	Address string   `key:"address" is:"address" doc:"Where to listen for them, on TCP and UDP. :9442 suits every node."`
	Join    []string `key:"join" is:"remoteAddress" max:"64" doc:"Their addresses, which may include this one's."`
	KeyFile string   `key:"keyFile" is:"file" doc:"32 bytes in base64 on each line. The first encrypts, and all decrypt."`
}
