package status

import "slices"

// Diagnosis is the reading of one webhook.
type Diagnosis struct {
	Trouble  Trouble `json:"trouble"`
	Headline string  `json:"headline"`
	Detail   string  `json:"detail"`
	Next     string  `json:"next,omitempty"`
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
