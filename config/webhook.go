package config

import (
	"net/url"
	"time"
)

// Adaptive is a setting that may be left to Breakwater. With Auto, Value is the
// figure to start from or fall back on. Without it, Value holds exactly.
type Adaptive[T comparable] struct {
	Value T
	Auto  bool
}

// Webhook is one protected webhook and the policy in front of it.
type Webhook struct {
	Name string `key:"name" is:"name" doc:"Labels metrics and logs. By default it follows path."`
	// Path is clean: "/" or "/a/b", never "/a/".
	Path     string   `key:"path" is:"route" default:"/" doc:"A URL prefix of whole segments. The longest match wins."`
	Mode     Mode     `key:"mode" is:"oneOf enforce observe" default:"enforce" doc:"Observe forwards everything, and predicts what enforcing would do."`
	Upstream Upstream `key:"upstream" doc:"The real webhook. Give url or kubeconfig."`
	// Deadline on auto is for token reviews. Other kinds then get their caller's time.
	Deadline Adaptive[time.Duration] `key:"deadline" is:"duration 1ms 1h" default:"auto" auto:"3s" doc:"The longest a caller waits. On auto, a login fails once the webhook has allowed nobody for 3s."`

	Limits        Limits        `key:"limits" doc:"Bounds on the load that reaches the webhook."`
	Breaker       Breaker       `key:"breaker" doc:"When to stop asking a webhook that is down."`
	Cache         Cache         `key:"cache" doc:"The lifetimes of token verdicts, and the size of the cache."`
	Canary        Canary        `key:"canary" doc:"A token that must always pass. While it does not, denials of known users are not believed."`
	Callback      Callback      `key:"callback" doc:"The token with which the webhook calls kube-apiserver. One slot is kept for it."`
	Refuse        []RefuseRule  `key:"refuse" max:"256" doc:"Rules that deny tokens, whatever the webhook says. Each has one key."`
	Authorization Authorization `key:"authorization" doc:"The policy for SubjectAccessReview."`
	Admission     Admission     `key:"admission" doc:"The policy for AdmissionReview."`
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
	URL          *url.URL      `key:"url" is:"url" doc:"With no path, the caller's path is used."`
	Kubeconfig   string        `key:"kubeconfig" is:"file" doc:"The file that kube-apiserver used until now."`
	TLS          UpstreamTLS   `key:"tls" doc:"TLS for an https url."`
	Replicas     []string      `key:"replicas" is:"remoteAddress" max:"64" doc:"The host:port addresses to dial in place of the URL's."`
	Identity     string        `key:"identity" is:"text" doc:"One name for a webhook that peers reach by different URLs."`
	Attempts     int           `key:"attempts" is:"integer 1 10" default:"5" doc:"The most calls for one review. 1 turns retries off."`
	Timeout      time.Duration `key:"timeout" is:"duration 1ms 1h" default:"1m" doc:"When a call is given up and its slot freed."`
	DenyStatuses []int         `key:"denyStatuses" is:"integer 400 500" max:"100" default:"[400, 401, 403]" doc:"HTTP statuses that deny a token rather than fail."`
}

// UpstreamTLS goes with an https Upstream.URL.
type UpstreamTLS struct {
	CAFile     string `key:"caFile" is:"file" doc:"Verifies the webhook, in place of the system's roots."`
	CertFile   string `key:"certFile" is:"file" doc:"Breakwater's client certificate."`
	KeyFile    string `key:"keyFile" is:"file" doc:"The key of certFile."`
	ServerName string `key:"serverName" is:"host" doc:"The name expected in the webhook's certificate."`
}

// Limits bound the load that reaches the webhook. Each replica's limit starts at MaxConcurrent,
// and grows only if GrowTo is higher. A webhook holds 8192 requests at once, so no limit above that could be reached.
type Limits struct {
	MaxConcurrent Adaptive[int]           `key:"maxConcurrent" is:"integer 1 8192" default:"auto" auto:"8" doc:"The cap on calls at once at each replica. On auto it is learnt."`
	GrowTo        Adaptive[int]           `key:"growTo" is:"integer 1 8192" default:"auto" auto:"256" doc:"The most that the limit may learn. Auto is 256, or maxConcurrent if that is set."`
	MaxQueue      int                     `key:"maxQueue" is:"integer 0 8192" default:"8192" doc:"The most reviews that wait for a slot."`
	MaxQueueWait  Adaptive[time.Duration] `key:"maxQueueWait" is:"duration 0s 1h" default:"auto" auto:"0s" doc:"The longest wait for a slot. On auto, as long as the deadline allows."`
	// MaxPerSecond is zero when calls are not paced.
	MaxPerSecond float64 `key:"maxPerSecond" is:"rate 0.001 1000000" doc:"The most calls a second, over all replicas."`
	// MaxBodySize on auto is several times the largest admission review.
	MaxBodySize Adaptive[int] `key:"maxBodySize" is:"size 1Mi 1Gi" default:"auto" auto:"20Mi" doc:"The largest review or reply. Auto is 20Mi. Audit batches have no limit."`
}

// Breaker says when a circuit opens, and for how long.
type Breaker struct {
	Failures Adaptive[int] `key:"failures" is:"integer 1 1000000" default:"auto" auto:"5" doc:"Failures in a row that open a circuit. On auto, only silence does."`
	OpenFor  time.Duration `key:"openFor" is:"duration 1ms 1h" default:"1.25s" doc:"The time between probes while a circuit is open."`
}

// Cache holds the lifetimes of token verdicts, and the budgets that token and access verdicts each get.
type Cache struct {
	AllowTTL time.Duration `key:"allowTTL" is:"duration 0s 168h" default:"1m" doc:"How long an allow is reused without asking."`
	// DenyTTL on auto is earned only by repeating, if kube-apiserver would not cache the denial.
	DenyTTL    Adaptive[time.Duration] `key:"denyTTL" is:"duration 0s 168h" default:"auto" auto:"10s" doc:"The same for a denial. Auto is 10s, or 1s for what may be a stray error."`
	StaleFor   time.Duration           `key:"staleFor" is:"duration 0s 168h" default:"10m" doc:"How long past allowTTL an allow may be used when asking fails."`
	StaleAfter time.Duration           `key:"staleAfter" is:"duration 0s 1h" doc:"The longest wait of a token that has a stale allow."`
	// StaleAfterSet tells 0s from off.
	StaleAfterSet bool
	MaxAllows     Adaptive[int] `key:"maxAllows" is:"integer 1 10000000" default:"auto" auto:"50000" doc:"Allows kept. On auto, the process's memory decides."`
	MaxDenials    Adaptive[int] `key:"maxDenials" is:"integer 1 10000000" default:"auto" auto:"20000" doc:"Denials kept. On auto, the process's memory decides."`
	MaxBytes      Adaptive[int] `key:"maxBytes" is:"size 1Mi 32Gi" default:"auto" auto:"4Mi" doc:"The memory for allows. On auto, a share of the process's."`
}

// Canary is off if TokenFile is empty.
type Canary struct {
	TokenFile string `key:"tokenFile" is:"file" doc:"The file that holds the canary's token."`
}

// Callback is off if TokenFile is empty.
type Callback struct {
	TokenFile string `key:"tokenFile" is:"file" doc:"The file that holds that token."`
}

// RefuseRule has exactly one field set. The json tags are part of the state file's format.
type RefuseRule struct {
	Issuer string `json:"issuer,omitzero" key:"issuer" is:"text" doc:"Denies JWTs with this iss."`
	Prefix string `json:"prefix,omitzero" key:"prefix" is:"text" doc:"Denies tokens that start so."`
	User   string `json:"user,omitzero" key:"user" is:"text" doc:"Denies every token of this user."`
	// TokenSHA256 is in lower case.
	TokenSHA256 string `json:"tokenSHA256,omitzero" key:"tokenSHA256" is:"sha256" doc:"Denies the token with this hash, in hexadecimal."`
}

// Authorization is the policy for SubjectAccessReview.
type Authorization struct {
	OnFailure OnFailure     `key:"onFailure" is:"oneOf auto error deny" default:"auto" doc:"The reply when asking fails. Auto denies only what Breakwater itself turned away."`
	AllowTTL  time.Duration `key:"allowTTL" is:"duration 0s 168h" default:"30s" doc:"How long an allow is reused without asking."`
	DenyTTL   time.Duration `key:"denyTTL" is:"duration 0s 168h" default:"10s" doc:"The same for a denial, or no opinion."`
	StaleFor  time.Duration `key:"staleFor" is:"duration 0s 168h" default:"0s" doc:"How long past allowTTL an allow may be used when asking fails."`
}

// Admission is the policy for AdmissionReview.
type Admission struct {
	OnFailure OnFailure `key:"onFailure" is:"oneOf auto error deny" default:"auto" doc:"The reply when asking fails. Auto rejects only what Breakwater itself turned away."`
}

// OnFailure is the reply to a review that could not be put to the webhook.
type OnFailure string

// The failure policies. Auto refuses a review that Breakwater itself turned away,
// and gives an error when the webhook has failed.
const (
	OnFailureAuto  OnFailure = "auto"
	OnFailureError OnFailure = "error"
	OnFailureDeny  OnFailure = "deny"
)
