package status

import "slices"

// Diagnosis is the reading of one webhook.
type Diagnosis struct {
	Trouble  Trouble `json:"trouble"`
	Headline string  `json:"headline"`
	Detail   string  `json:"detail"`
	// Affected says whose reviews went without an answer, if any did.
	Affected string `json:"affected,omitempty"`
	Next     string `json:"next,omitempty"`
	// Enforcing is set in observe mode.
	Enforcing *Forecast `json:"enforcing,omitempty"`
}

// Trouble is where to look first.
type Trouble string

// The troubles.
const (
	TroubleNone       Trouble = "none"
	TroubleIdle       Trouble = "idle"
	TroubleWebhook    Trouble = "webhook"
	TroubleReplica    Trouble = "replica"
	TroubleSources    Trouble = "sources"
	TroubleCredential Trouble = "credential"
	TroubleDenials    Trouble = "denials"
	TroubleNewTokens  Trouble = "new_tokens"
	TroubleFlood      Trouble = "flood"
	TroubleLimits     Trouble = "limits"
	TroubleHandshakes Trouble = "handshakes"
	TroubleCallers    Trouble = "callers"
	TroubleSetup      Trouble = "setup"
	TroubleBug        Trouble = "bug"
)

// Headline is the trouble in a few words.
func (t Trouble) Headline() string {
	return map[Trouble]string{
		TroubleNone:       "OK",
		TroubleIdle:       "OK, but idle",
		TroubleWebhook:    "THE WEBHOOK is in trouble",
		TroubleReplica:    "A REPLICA is in trouble",
		TroubleSources:    "SOME REVIEWS keep failing at the webhook",
		TroubleCredential: "OUR CREDENTIAL seems to be refused",
		TroubleDenials:    "EVERY TOKEN is being denied",
		TroubleNewTokens:  "NEW TOKENS are being denied",
		TroubleFlood:      "A FLOOD of bad tokens",
		TroubleLimits:     "TOO MUCH LOAD for the webhook or our limits",
		TroubleHandshakes: "TLS HANDSHAKES with callers are failing",
		TroubleCallers:    "CALLERS are sending bad requests",
		TroubleSetup:      "Serving, but NEEDS ATTENTION",
		TroubleBug:        "A BUG in Breakwater",
	}[t]
}

// BlamesWebhook reports whether good tokens may be failing at the webhook.
func (d Diagnosis) BlamesWebhook() bool {
	return slices.Contains([]Trouble{TroubleWebhook, TroubleReplica, TroubleCredential, TroubleDenials, TroubleNewTokens}, d.Trouble)
}

// Safety says whether to switch from observing to enforcing.
type Safety string

// The answers.
const (
	Safe     Safety = "safe"
	Unsafe   Safety = "unsafe"
	TooEarly Safety = "too_early"
)

// Forecast is what observe mode expects of enforcing with the same settings.
type Forecast struct {
	Safety Safety `json:"safety"`
	Detail string `json:"detail"`
}

// Protection says who would stay in if the webhook died now.
type Protection struct {
	Summary string `json:"summary"`
	// StaleSeconds is the longest that an allow lasts when enforcing. It is zero if none is used stale.
	StaleSeconds float64 `json:"staleSeconds"`
	Gaps         []Gap   `json:"gaps,omitempty"`
}

// Gap is something that would defeat the protection.
type Gap struct {
	Reason GapReason `json:"reason"`
	Detail string    `json:"detail"`
}

// GapReason names a Gap.
type GapReason string

// The gaps.
const (
	GapObserving  GapReason = "observe_mode"
	GapNoStale    GapReason = "no_stale"
	GapNoCanary   GapReason = "no_canary"
	GapAlwaysNew  GapReason = "always_new"
	GapSmallCache GapReason = "small_cache"
	GapNoState    GapReason = "no_state"
	GapNoPeers    GapReason = "no_peers"
)
