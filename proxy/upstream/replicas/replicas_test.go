package replicas

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestNamesAreFollowedAndOutlastDNS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var answer, published atomic.Value
		answer.Store("")
		r := NewResolver(func(context.Context, string, string) (found []netip.Addr, err error) {
			for _, text := range strings.Fields(answer.Load().(string)) {
				found = append(found, netip.MustParseAddr(text))
			}
			if found == nil {
				err = errors.New("DNS is down")
			}
			return found, err
		}, func(addresses []string) { published.Store(strings.Join(addresses, " ")) })
		r.Configure([]string{"10.0.0.1:5000", "hook.test:5000"})
		go r.Run(t.Context())
		for _, step := range []struct {
			answer string
			after  time.Duration
			want   string
		}{
			{"", time.Minute, "10.0.0.1:5000 hook.test:5000"},
			{"10.0.0.2 10.0.0.1 fd00::2", retryEvery, "10.0.0.1:5000 10.0.0.2:5000"},
			{"", time.Hour, "10.0.0.1:5000 10.0.0.2:5000"},
			{"fd00::3", resolveEvery, "10.0.0.1:5000 [fd00::3]:5000"},
		} {
			synctest.Wait()
			answer.Store(step.answer)
			time.Sleep(step.after)
			if synctest.Wait(); published.Load() != step.want {
				t.Fatalf("with DNS saying %q, got %s, want %s", step.answer, published.Load(), step.want)
			}
		}
		answer.Store("")
		if r.Configure([]string{"hook.test:6000"}); published.Load() != "[fd00::3]:6000" {
			t.Errorf("a reload while DNS is down left %s", published.Load())
		}
	})
}
