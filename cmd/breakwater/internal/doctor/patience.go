package doctor

import (
	"fmt"
	"time"
)

// patience is how long a review may take, and the setting that says so.
type patience struct {
	limit time.Duration
	// byCaller means that kube-apiserver's time-out ends the wait, not our deadline.
	byCaller bool
	setting  string
}

// patience follows the proxy, which answers a little before its caller gives up.
func (t trial) patience() patience {
	timeout, own := t.caller.timeout, patience{limit: t.webhook.Deadline.Value, setting: fmt.Sprintf("the deadline (%s)", t.webhook.Deadline.Value)}
	margin := min(timeout/4, time.Second)
	if t.caller.review.cached() {
		margin = min(timeout/20, 250*time.Millisecond)
	}
	if (t.caller.review.cached() || !t.webhook.Deadline.Auto) && own.limit <= timeout-margin {
		return own
	}
	return patience{timeout - margin, true, fmt.Sprintf("the %s that kube-apiserver's time-out of %s leaves", timeout-margin, timeout)}
}

func (t trial) late(a attempt) bool { return a.took > t.patience().limit }

func rounded(d time.Duration) time.Duration {
	if d < 10*time.Millisecond {
		return d.Round(100 * time.Microsecond)
	}
	return d.Round(time.Millisecond)
}

// reportAnswer passes a verdict that came in time. One that missed only our
// deadline is cached for the retry, if its kind is cached at all.
func (t trial) reportAnswer(check, what string, a attempt) {
	message, p := fmt.Sprintf("%s in %s", what, rounded(a.took)), t.patience()
	remedy := "raise deadline if this is the webhook's normal pace"
	if p.byCaller {
		remedy = "raise that time-out if this is the webhook's normal pace"
	}
	switch {
	case t.late(a) && t.caller.review.cached() && !p.byCaller:
		t.add(Warn, check, fmt.Sprintf("%s, past %s, so a first try fails", message, p.setting), remedy)
	case t.late(a):
		t.add(Fail, check, fmt.Sprintf("%s, past %s, so such a review fails", message, p.setting), remedy)
	case a.took > p.limit*4/5:
		t.add(Note, check, fmt.Sprintf("%s, only just within %s", message, p.setting), remedy)
	default:
		t.add(OK, check, message, "")
	}
}
