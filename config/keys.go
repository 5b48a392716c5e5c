package config

import "time"

const (
	apiVersion = "breakwater/v1"

	maxWebhooks    = 64
	maxRefuseRules = 256
	maxListed      = 64
	maxAttempts    = 10
	maxBodySize    = 1 << 30
	maxCacheBytes  = 32 << 30
	// maxHeld is how many requests a webhook holds at once, so no limit above it could be reached.
	maxHeld     = 8192
	maxEntries  = 10_000_000
	maxWait     = time.Hour
	maxLifetime = 7 * 24 * time.Hour
)

// configKeys lists every key of the format once. Decoding, printing, the JSON
// Schema and the search for a misspelt key all read it.
func configKeys(c *Config) section {
	version := apiVersion
	return section{
		{"apiVersion", "The format of this file.", oneOf(&version, apiVersion)},
		{"listen", "Where kube-apiserver sends reviews.", section{
			{"address", "host:port. Off loopback it needs tls.", address(&c.Listen.Address)},
			{"insecure", "Allow plain HTTP off loopback, and upstream credentials with no clientCAFile.", boolean(&c.Listen.Insecure)},
			{"http2", "False serves HTTP/1.1 only, so that a Service spreads reviews over pods.", boolean(&c.Listen.HTTP2)},
			{"tls", "TLS for the listener.", section{
				{"certFile", "The serving certificate. Turns on TLS.", file(&c.Listen.TLS.CertFile)},
				{"keyFile", "The key of certFile.", file(&c.Listen.TLS.KeyFile)},
				{"serverName", "A name that certFile must be valid for.", serverName(&c.Listen.TLS.ServerName)},
				{"clientCAFile", "Callers need a certificate from this CA.", file(&c.Listen.TLS.ClientCAFile)},
				{"minVersion", "The oldest TLS version to accept.", tlsVersion(&c.Listen.TLS.MinVersion)},
				{"cipherSuites", "The TLS 1.2 suites to accept.", list[uint16]{&c.Listen.TLS.CipherSuites, maxListed, 0, cipherSuite}},
				{"clientNames", "The names that a caller's certificate may have.", list[string]{&c.Listen.TLS.ClientNames, maxListed, "", clientName}},
			}},
		}},
		{"admin", "Probes, metrics, status, purge and explain.", section{
			{"address", "host:port. Read-only and unauthenticated.", address(&c.Admin.Address)},
			{"socket", "A unix socket, which purge and explain need.", file(&c.Admin.Socket)},
		}},
		{"log", "What is written to standard error.", section{
			{"level", "The least severe level that is logged.", oneOf(&c.Log.Level, LevelDebug, LevelInfo, LevelWarn, LevelError)},
			{"format", "The encoding of a line.", oneOf(&c.Log.Format, FormatJSON, FormatConsole)},
		}},
		{"shutdown", "The drain that follows SIGTERM.", section{
			{"delay", "How long to go on serving while /readyz fails.", duration(&c.Shutdown.Delay, 0, maxWait)},
			{"timeout", "Then, how long reviews in flight have to finish.", duration(&c.Shutdown.Timeout, time.Millisecond, maxWait)},
		}},
		{"state", "What is kept across restarts.", section{
			{"dir", "The folder for saved allows. Treat it as a secret.", file(&c.State.Dir)},
		}},
		{"audit", "The record of stale allows, revocations, refusals and purges.", section{
			{"file", "The file that gets it, or - for standard output.", fileOr(&c.Audit.File, AuditStdout)},
		}},
		{"peers", "The other instances of one control plane.", section{
			{"address", "Where to listen for them, on TCP and UDP. :9442 suits every node.", address(&c.Peers.Address)},
			{"join", "Their addresses, which may include this one's.", list[string]{&c.Peers.Join, maxListed, "", remoteAddress}},
			{"keyFile", "32 bytes in base64 on each line. The first encrypts, and all decrypt.", file(&c.Peers.KeyFile)},
		}},
		{"webhooks", "The webhooks to protect.", list[Webhook]{&c.Webhooks, maxWebhooks, defaultWebhook(), webhookKeys}},
	}
}

func webhookKeys(w *Webhook) value {
	return section{
		{"name", "Labels metrics and logs. By default it follows path.", text(&w.Name, namePattern.String(), parseName)},
		{"path", "A URL prefix of whole segments. The longest match wins.", text(&w.Path, `^/[^?#%* ]*$`, parseRoute)},
		{"mode", "Observe forwards everything, and predicts what enforcing would do.", oneOf(&w.Mode, ModeEnforce, ModeObserve)},
		{"upstream", "The real webhook. Give url or kubeconfig.", section{
			{"url", "With no path, the caller's path is used.", upstreamURL(&w.Upstream.URL)},
			{"kubeconfig", "The file that kube-apiserver used until now.", file(&w.Upstream.Kubeconfig)},
			{"tls", "TLS for an https url.", section{
				{"caFile", "Verifies the webhook, in place of the system's roots.", file(&w.Upstream.TLS.CAFile)},
				{"certFile", "Breakwater's client certificate.", file(&w.Upstream.TLS.CertFile)},
				{"keyFile", "The key of certFile.", file(&w.Upstream.TLS.KeyFile)},
				{"serverName", "The name expected in the webhook's certificate.", serverName(&w.Upstream.TLS.ServerName)},
			}},
			{"replicas", "The host:port addresses to dial in place of the URL's.", list[string]{&w.Upstream.Replicas, maxListed, "", remoteAddress}},
			{"identity", "One name for a webhook that peers reach by different URLs.", verbatim(&w.Upstream.Identity)},
			{"attempts", "The most calls for one review. 1 turns retries off.", integer(&w.Upstream.Attempts, 1, maxAttempts)},
			{"timeout", "When a call is given up and its slot freed.", duration(&w.Upstream.Timeout, time.Millisecond, maxWait)},
			{"denyStatuses", "HTTP statuses that deny a token rather than fail.", list[int]{&w.Upstream.DenyStatuses, 100, 0, denyStatus}},
		}},
		{"deadline", "The longest a caller waits. On auto, a login fails once the webhook has allowed nobody for 3s.", adaptive(&w.Deadline, duration, time.Millisecond, maxWait)},
		{"limits", "Bounds on the load that reaches the webhook.", section{
			{"maxConcurrent", "The cap on calls at once at each replica. On auto it is learnt.", adaptive(&w.Limits.MaxConcurrent, integer, 1, maxHeld)},
			{"growTo", "The most that the limit may learn. Auto is 256, or maxConcurrent if that is set.", adaptive(&w.Limits.GrowTo, integer, 1, maxHeld)},
			{"maxQueue", "The most reviews that wait for a slot.", integer(&w.Limits.MaxQueue, 0, maxHeld)},
			{"maxQueueWait", "The longest wait for a slot. On auto, as long as the deadline allows.", adaptive(&w.Limits.MaxQueueWait, duration, 0, maxWait)},
			{"maxPerSecond", "The most calls a second, over all replicas.", rate(&w.Limits.MaxPerSecond)},
			{"maxBodySize", "The largest review or reply. Auto is 20Mi. Audit batches have no limit.", adaptive(&w.Limits.MaxBodySize, size, 1<<20, maxBodySize)},
		}},
		{"breaker", "When to stop asking a webhook that is down.", section{
			{"failures", "Failures in a row that open a circuit. On auto, only silence does.", adaptive(&w.Breaker.Failures, integer, 1, 1_000_000)},
			{"openFor", "The time between probes while a circuit is open.", duration(&w.Breaker.OpenFor, time.Millisecond, maxWait)},
		}},
		{"cache", "The lifetimes of token verdicts, and the size of the cache.", section{
			{"allowTTL", "How long an allow is reused without asking.", duration(&w.Cache.AllowTTL, 0, maxLifetime)},
			{"denyTTL", "The same for a denial. Auto is 10s, or 1s for what may be a stray error.", adaptive(&w.Cache.DenyTTL, duration, 0, maxLifetime)},
			{"staleFor", "How long past allowTTL an allow may be used when asking fails.", duration(&w.Cache.StaleFor, 0, maxLifetime)},
			{"staleAfter", "The longest wait of a token that has a stale allow.", optional(duration(&w.Cache.StaleAfter, 0, maxWait), &w.Cache.StaleAfterSet)},
			{"maxAllows", "Allows kept. On auto, the process's memory decides.", adaptive(&w.Cache.MaxAllows, integer, 1, maxEntries)},
			{"maxDenials", "Denials kept. On auto, the process's memory decides.", adaptive(&w.Cache.MaxDenials, integer, 1, maxEntries)},
			{"maxBytes", "The memory for allows. On auto, a share of the process's.", adaptive(&w.Cache.MaxBytes, size, 1<<20, maxCacheBytes)},
		}},
		{"canary", "A token that must always pass. While it does not, denials of known users are not believed.", section{
			{"tokenFile", "The file that holds the canary's token.", file(&w.Canary.TokenFile)},
		}},
		{"callback", "The token with which the webhook calls kube-apiserver. One slot is kept for it.", section{
			{"tokenFile", "The file that holds that token.", file(&w.Callback.TokenFile)},
		}},
		{"refuse", "Rules that deny tokens, whatever the webhook says. Each has one key.", list[RefuseRule]{&w.Refuse, maxRefuseRules, RefuseRule{}, refuseKeys}},
		{"authorization", "The policy for SubjectAccessReview.", section{
			{"onFailure", "The reply when asking fails. Auto denies only what Breakwater itself turned away.", oneOf(&w.Authorization.OnFailure, OnFailureAuto, OnFailureError, OnFailureDeny)},
			{"allowTTL", "How long an allow is reused without asking.", duration(&w.Authorization.AllowTTL, 0, maxLifetime)},
			{"denyTTL", "The same for a denial, or no opinion.", duration(&w.Authorization.DenyTTL, 0, maxLifetime)},
			{"staleFor", "How long past allowTTL an allow may be used when asking fails.", duration(&w.Authorization.StaleFor, 0, maxLifetime)},
		}},
		{"admission", "The policy for AdmissionReview.", section{
			{"onFailure", "The reply when asking fails. Auto rejects only what Breakwater itself turned away.", oneOf(&w.Admission.OnFailure, OnFailureAuto, OnFailureError, OnFailureDeny)},
		}},
	}
}

func refuseKeys(r *RefuseRule) value {
	return section{
		{"issuer", "Denies JWTs with this iss.", verbatim(&r.Issuer)},
		{"prefix", "Denies tokens that start so.", verbatim(&r.Prefix)},
		{"user", "Denies every token of this user.", verbatim(&r.User)},
		{"tokenSHA256", "Denies the token with this hash, in hexadecimal.", text(&r.TokenSHA256, `^[0-9A-Fa-f]{64}$`, parseSHA256)},
	}
}
