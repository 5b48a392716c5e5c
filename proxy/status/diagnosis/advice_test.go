package diagnosis

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/status"
)

func TestAdviceNamesOnlyTheKeysThatWouldHelp(t *testing.T) {
	shed := func(outcome event.Outcome) outcomes { return outcomes{"allowed": 600, outcome: 500} }
	key := regexp.MustCompile(`\b(limits|cache)\.\w+|\bdeadline\b|hung`)
	for name, c := range map[string]struct {
		minute
		keys, says string
	}{
		"the webhook is full":               {minute{fresh: shed("queue_timeout")}, "", "2 times the workers"},
		"a burst runs out of time":          {minute{backlog: true, fresh: shed("caller_left")}, "", "No limit that you set"},
		"a cap":                             {minute{settings: "limits: {maxConcurrent: 4}", fresh: shed("queue_timeout")}, "limits.maxConcurrent", "from 4 to 8"},
		"the ceiling":                       {minute{limit: 256, fresh: shed("queue_timeout")}, "limits.growTo", "is auto, which stops at 256 calls at once. Set it to 512"},
		"a ceiling that is set":             {minute{settings: "limits: {growTo: 20}", limit: 20, fresh: shed("queue_timeout")}, "limits.growTo", "from 20 to 40"},
		"a rate":                            {minute{settings: "limits: {maxPerSecond: 10}", fresh: shed("rate_limited")}, "limits.maxPerSecond", "from 10 to 20"},
		"a short queue":                     {minute{settings: "limits: {maxQueue: 16}", fresh: shed("queue_full")}, "limits.maxQueue", "from 16 to 32"},
		"a queue that is long enough":       {minute{took: time.Second, fresh: shed("queue_full")}, "", "workers"},
		"a short wait":                      {minute{settings: "limits: {maxQueueWait: 50ms}", fresh: shed("queue_timeout")}, "limits.maxQueueWait", "now 50ms"},
		"tokens that are asked about again": {minute{settings: "cache: {allowTTL: 30s}", known: shed("queue_timeout")}, "cache.allowTTL", "from 30s to 1m0s"},
		"reviews that have no cache":        {minute{settings: "limits: {maxConcurrent: 4}", access: shed("queue_timeout")}, "limits.maxConcurrent", ""},
		"a deadline that is too short":      {minute{settings: "deadline: 2s", took: 4100 * time.Millisecond, late: 600, fresh: shed("deadline")}, "deadline", "from 2s to 7s"},
		"a deadline that adapts":            {minute{took: 4 * time.Second, late: 600, fresh: shed("deadline")}, "", "doctor"},
	} {
		c.calls = 600
		next := Judge(c.snapshot(t)).Next
		if keys := strings.Join(key.FindAllString(next, -1), " "); keys != c.keys || !strings.Contains(next, c.says) {
			t.Errorf("%s: the advice is %q, want the keys %q and %q", name, next, c.keys, c.says)
		}
	}
}

func TestGapsInTheProtection(t *testing.T) {
	tokens := outcomes{"allowed": 1}
	for name, c := range map[string]struct {
		minute
		canaryPassed bool
		want         string
	}{
		"the defaults":        {minute{known: tokens}, false, "[no_canary no_state no_peers]"},
		"observing":           {minute{settings: "mode: observe"}, false, "[observe_mode no_canary no_state no_peers]"},
		"a wrong canary":      {minute{settings: "canary: {tokenFile: a}"}, false, "[no_canary no_state no_peers]"},
		"a good canary":       {minute{settings: "canary: {tokenFile: a}"}, true, "[no_state no_peers]"},
		"nothing is stale":    {minute{settings: "canary: {tokenFile: a}, cache: {staleFor: 0s}"}, true, "[no_stale]"},
		"only access reviews": {minute{settings: "authorization: {staleFor: 0s}", access: tokens}, false, "[]"},
	} {
		s := c.snapshot(t)
		s.CanaryProven = c.canaryPassed
		page := status.Page{Webhooks: []status.Webhook{{Protection: Protection(s)}}}
		AddProcess(&page, new(config.Config))
		var got []status.GapReason
		for _, gap := range page.Webhooks[0].Protection.Gaps {
			got = append(got, gap.Reason)
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
