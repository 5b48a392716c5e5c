package status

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
