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

// configSchema lists every key of the format once. Decoding, printing and the
// search for a misspelt key all read it.
func configSchema(c *Config) section {
	version := apiVersion
	return section{
		{"apiVersion", oneOf(&version, apiVersion)},
		{"listen", section{
			{"address", address(&c.Listen.Address)},
			{"insecure", boolean(&c.Listen.Insecure)},
			{"http2", boolean(&c.Listen.HTTP2)},
			{"tls", section{
				{"certFile", file(&c.Listen.TLS.CertFile)},
				{"keyFile", file(&c.Listen.TLS.KeyFile)},
				{"serverName", text(&c.Listen.TLS.ServerName, parseServerName)},
				{"clientCAFile", file(&c.Listen.TLS.ClientCAFile)},
				{"minVersion", tlsVersion(&c.Listen.TLS.MinVersion)},
				{"cipherSuites", list[uint16]{&c.Listen.TLS.CipherSuites, maxListed, 0, cipherSuite}},
				{"clientNames", list[string]{&c.Listen.TLS.ClientNames, maxListed, "", clientName}},
			}},
		}},
		{"admin", section{
			{"address", address(&c.Admin.Address)},
			{"socket", file(&c.Admin.Socket)},
		}},
		{"log", section{
			{"level", oneOf(&c.Log.Level, LevelDebug, LevelInfo, LevelWarn, LevelError)},
			{"format", oneOf(&c.Log.Format, FormatJSON, FormatConsole)},
		}},
		{"shutdown", section{
			{"delay", duration(&c.Shutdown.Delay, 0, maxWait)},
			{"timeout", duration(&c.Shutdown.Timeout, time.Millisecond, maxWait)},
		}},
		{"state", section{
			{"dir", file(&c.State.Dir)},
		}},
		{"audit", section{
			{"file", fileOrStdout(&c.Audit.File)},
		}},
		{"peers", section{
			{"address", address(&c.Peers.Address)},
			{"join", list[string]{&c.Peers.Join, maxListed, "", remoteAddress}},
			{"keyFile", file(&c.Peers.KeyFile)},
		}},
		{"webhooks", list[Webhook]{&c.Webhooks, maxWebhooks, defaultWebhook(), webhookSchema}},
	}
}

func webhookSchema(w *Webhook) value {
	return section{
		{"name", text(&w.Name, parseName)},
		{"path", text(&w.Path, parseRoute)},
		{"mode", oneOf(&w.Mode, ModeEnforce, ModeObserve)},
		{"upstream", section{
			{"url", upstreamURL(&w.Upstream.URL)},
			{"kubeconfig", file(&w.Upstream.Kubeconfig)},
			{"tls", section{
				{"caFile", file(&w.Upstream.TLS.CAFile)},
				{"certFile", file(&w.Upstream.TLS.CertFile)},
				{"keyFile", file(&w.Upstream.TLS.KeyFile)},
				{"serverName", text(&w.Upstream.TLS.ServerName, parseServerName)},
			}},
			{"replicas", list[string]{&w.Upstream.Replicas, maxListed, "", remoteAddress}},
			{"identity", verbatim(&w.Upstream.Identity)},
			{"attempts", integer(&w.Upstream.Attempts, 1, maxAttempts)},
			{"timeout", duration(&w.Upstream.Timeout, time.Millisecond, maxWait)},
			{"denyStatuses", list[int]{&w.Upstream.DenyStatuses, 100, 0, denyStatus}},
		}},
		{"deadline", adaptive(&w.Deadline, duration, time.Millisecond, maxWait)},
		{"limits", section{
			{"maxConcurrent", adaptive(&w.Limits.MaxConcurrent, integer, 1, maxHeld)},
			{"growTo", adaptive(&w.Limits.GrowTo, integer, 1, maxHeld)},
			{"maxQueue", integer(&w.Limits.MaxQueue, 0, maxHeld)},
			{"maxQueueWait", adaptive(&w.Limits.MaxQueueWait, duration, 0, maxWait)},
			{"maxPerSecond", rate(&w.Limits.MaxPerSecond)},
			{"maxBodySize", adaptive(&w.Limits.MaxBodySize, size, 1<<20, maxBodySize)},
		}},
		{"breaker", section{
			{"failures", adaptive(&w.Breaker.Failures, integer, 1, 1_000_000)},
			{"openFor", duration(&w.Breaker.OpenFor, time.Millisecond, maxWait)},
		}},
		{"cache", section{
			{"allowTTL", duration(&w.Cache.AllowTTL, 0, maxLifetime)},
			{"denyTTL", adaptive(&w.Cache.DenyTTL, duration, 0, maxLifetime)},
			{"staleFor", duration(&w.Cache.StaleFor, 0, maxLifetime)},
			{"staleAfter", optional(duration(&w.Cache.StaleAfter, 0, maxWait), &w.Cache.StaleAfterSet)},
			{"maxAllows", adaptive(&w.Cache.MaxAllows, integer, 1, maxEntries)},
			{"maxDenials", adaptive(&w.Cache.MaxDenials, integer, 1, maxEntries)},
			{"maxBytes", adaptive(&w.Cache.MaxBytes, size, 1<<20, maxCacheBytes)},
		}},
		{"canary", section{
			{"tokenFile", file(&w.Canary.TokenFile)},
		}},
		{"callback", section{
			{"tokenFile", file(&w.Callback.TokenFile)},
		}},
		{"refuse", list[RefuseRule]{&w.Refuse, maxRefuseRules, RefuseRule{}, refuseSchema}},
		{"authorization", section{
			{"onFailure", oneOf(&w.Authorization.OnFailure, OnFailureAuto, OnFailureError, OnFailureDeny)},
			{"allowTTL", duration(&w.Authorization.AllowTTL, 0, maxLifetime)},
			{"denyTTL", duration(&w.Authorization.DenyTTL, 0, maxLifetime)},
			{"staleFor", duration(&w.Authorization.StaleFor, 0, maxLifetime)},
		}},
		{"admission", section{
			{"onFailure", oneOf(&w.Admission.OnFailure, OnFailureAuto, OnFailureError, OnFailureDeny)},
		}},
	}
}

func refuseSchema(r *RefuseRule) value {
	return section{
		{"issuer", verbatim(&r.Issuer)},
		{"prefix", verbatim(&r.Prefix)},
		{"user", verbatim(&r.User)},
		{"tokenSHA256", text(&r.TokenSHA256, parseSHA256)},
	}
}

// walkSchema visits every key, with the path of the section that holds it.
func walkSchema(path string, v value, visit func(path string, f field)) {
	switch v := v.(type) {
	case section:
		for _, f := range v {
			visit(path, f)
			walkSchema(child(path, f.key), f.value, visit)
		}
	case list[Webhook]:
		walkSchema(path+"[]", v.schema(new(Webhook)), visit)
	case list[RefuseRule]:
		walkSchema(path+"[]", v.schema(new(RefuseRule)), visit)
	}
}
