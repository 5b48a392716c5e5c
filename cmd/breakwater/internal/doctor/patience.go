package doctor

import (
	"fmt"
	"time"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
)

// patience is how long a review may take, and the setting that says so.
type patience struct {
	limit time.Duration
	// byCaller means that kube-apiserver's time-out ends the wait, not our deadline.
	byCaller bool
	setting  string
}

// cached reports whether an answer that comes late is still kept for the next try.
func (t trial) cached() bool {
	return t.caller.Review == distro.ReviewToken || t.caller.Review == distro.ReviewAccess
}

// patience follows the proxy, which answers a little before its caller gives up.
// On auto, only tokens have a deadline: the silence after which a lone review fails.
func (t trial) patience() patience {
	timeout, deadline := t.caller.Timeout, t.webhook.Deadline
	left := timeout - min(timeout/4, time.Second)
	if t.cached() {
		left = timeout - min(timeout/20, 250*time.Millisecond)
	}
	if (t.caller.Review == distro.ReviewToken || !deadline.Auto) && deadline.Value <= left {
		return patience{deadline.Value, false, fmt.Sprintf("the deadline (%s)", deadline.Value)}
	}
	return patience{left, true, fmt.Sprintf("the %s that kube-apiserver's time-out of %s leaves", left, timeout)}
}

func (t trial) late(a attempt) bool { return a.took > t.patience().limit }

func rounded(d time.Duration) time.Duration {
	if d < 10*time.Millisecond {
		return d.Round(100 * time.Microsecond)
	}
	return d.Round(time.Millisecond)
}

// mostLearnt is the longest silence that a deadline on auto comes to bear.
const mostLearnt = 10 * time.Second

// reportAnswer passes a verdict that came in time. One that missed only our
// deadline is cached for the retry, if its kind is cached at all.
func (t trial) reportAnswer(check, what string, a attempt) {
	message, p := fmt.Sprintf("%s in %s", what, rounded(a.took)), t.patience()
	remedy := "raise deadline if this is the webhook's normal pace"
	if p.byCaller {
		remedy = "raise that time-out if this is the webhook's normal pace"
	}
	switch {
	case t.late(a) && t.webhook.Deadline.Auto && !p.byCaller && a.took < mostLearnt:
		t.add(Note, check, message+", so a first try can fail until Breakwater has learnt that this is its pace", "")
	case t.late(a) && t.cached() && !p.byCaller:
		t.add(Warn, check, fmt.Sprintf("%s, past %s, so a first try fails", message, p.setting), remedy)
	case t.late(a):
		t.add(Fail, check, fmt.Sprintf("%s, past %s, so such a review fails", message, p.setting), remedy)
	case a.took > p.limit*4/5:
		t.add(Note, check, fmt.Sprintf("%s, only just within %s", message, p.setting), remedy)
	default:
		t.add(OK, check, message, "")
	}
}
