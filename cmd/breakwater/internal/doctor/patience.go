package doctor

import (
	"fmt"
	"time"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config"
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

// patience follows the proxy. A review whose failure could skip a policy gets all of its
// caller's time. Any other is answered a little sooner, and on auto ends at a silence.
func (t trial) patience() patience {
	timeout, deadline, onFailure := t.caller.Timeout, t.webhook.Deadline, t.webhook.Admission.OnFailure
	if t.caller.Review == distro.ReviewAccess {
		onFailure = t.webhook.Authorization.OnFailure
	}
	failsFast := t.caller.Review == distro.ReviewToken || t.caller.Review != distro.ReviewAudit && onFailure == config.OnFailureDeny
	p := patience{timeout, true, fmt.Sprintf("kube-apiserver's time-out of %s", timeout)}
	if failsFast {
		p.limit -= min(timeout/20, 250*time.Millisecond)
		p.setting = fmt.Sprintf("the %s that %s leaves", p.limit, p.setting)
	}
	if (failsFast || !deadline.Auto) && deadline.Value <= p.limit {
		return patience{deadline.Value, false, fmt.Sprintf("the deadline (%s)", deadline.Value)}
	}
	return p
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
	case t.late(a) && t.webhook.Deadline.Auto && !p.byCaller && a.took < min(mostLearnt, t.caller.Timeout):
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
