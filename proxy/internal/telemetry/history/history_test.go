package history

import (
	"fmt"
	"testing"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

func ended(token, user string, outcome event.Outcome) *event.Request {
	return &event.Request{
		Review: review.Review{Kind: review.TokenReview, Token: review.NewToken(token)}, Answer: review.Answer{User: user}, Outcome: outcome,
	}
}

func TestAFloodPushesOutNoUser(t *testing.T) {
	table := New()
	table.Request("w", ended("ann's", "Ann", event.Allowed))
	table.Request("w", ended("ann's", "", event.Deadline))
	for i := range 2 * maxNamed {
		table.Request("w", ended(fmt.Sprint("junk-", i), "", event.Denied))
	}
	for _, past := range []status.Past{table.User("w", "ann"), table.Token("w", "ann's")} {
		if past.LastAllowed.IsZero() || past.Setback == nil || past.Setback.Outcome != event.Deadline {
			t.Errorf("got %+v", past)
		}
	}
	if past := table.User("another", "ann"); past != (status.Past{}) || table.nameless.Len() != maxNameless {
		t.Errorf("another webhook has %+v, and %d bad tokens are kept", past, table.nameless.Len())
	}
}

func TestAHitCostsNothing(t *testing.T) {
	table, hit := New(), ended("ann's", "ann", event.CachedAllow)
	table.mu.Lock()
	defer table.mu.Unlock()
	if n := testing.AllocsPerRun(10, func() { table.Request("w", hit) }); n > 0 {
		t.Errorf("it allocates %v times", n)
	}
}
