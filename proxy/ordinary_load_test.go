package proxy

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
)

// load is a day in a cluster's life, on fake time. It holds no state, so a test
// can play it any number of times, by any route.
type load struct {
	name string
	// settings are the webhook's, and upstream those under its upstream key, in
	// YAML's flow style. Whatever they leave out has its default.
	settings, upstream []string
	// webhook is how the webhook behaves at first. It is called before the proxy
	// starts, and may also set up workers and replicas.
	webhook func(*cluster) behaviour
	play    func(*cluster)
	// targets must hold through the proxy, by the route given or else enforcing.
	// noProxy must hold without it, which shows that the load is what it claims.
	route            passage
	targets, noProxy []target
}

type passage string

const (
	direct    passage = "no proxy"
	enforcing passage = "enforce"
	observing passage = "observe"
)

// cluster is one playing of a load: kube-apiserver, its clients, and what they saw.
type cluster struct {
	*rig
	api   *apiserver
	began time.Time
	// scheme and trust are how to reach the webhook, the second as upstream settings.
	scheme string
	trust  []string
	// transport, if set, takes kube-apiserver's direct calls over real connections.
	transport *http.Transport

	mu    sync.Mutex
	tries map[group][]try
	// figures are what a load measures for itself.
	figures map[string]float64
}

// group names the clients whose reviews are judged together.
type group string

// try is one request of a client's. at counts from the start of the load.
type try struct {
	at, took time.Duration
	decision decision
	// retry marks all but a client's first, and last the one after which it stopped.
	retry, last bool
}

// run plays a load and calls judge once every client has its answer, with the proxy
// still running.
func (l load) run(t *testing.T, by passage, judge func(*cluster)) {
	t.Helper()
	onFakeTime(t, func(r *rig) {
		c := &cluster{rig: r, scheme: "http", began: time.Now(), tries: map[group][]try{}, figures: map[string]float64{}}
		c.api = &apiserver{post: c.postToProxy, tokenTTL: 2 * time.Minute, lookups: map[string]*lookup{}}
		r.hook.set(l.webhook(c))
		if by == direct {
			c.api.post = c.postToWebhook
		} else {
			c.startProxy(l, by)
		}
		l.play(c)
		r.callers.Wait()
		judge(c)
		if c.transport != nil {
			c.transport.CloseIdleConnections()
		}
	})
}

func (c *cluster) startProxy(l load, by passage) {
	upstream := slices.Concat([]string{fmt.Sprintf("url: '%s://%s'", c.scheme, c.host)}, c.trust, l.upstream)
	settings := append([]string{"mode: " + string(by), "upstream: {" + strings.Join(upstream, ", ") + "}"}, l.settings...)
	cfg, err := config.Parse("breakwater.yaml", []byte("apiVersion: breakwater/v1\nwebhooks: [{"+strings.Join(settings, ", ")+"}]"))
	if err != nil {
		c.Fatal(err)
	}
	plan, err := prepare(cfg, c.environment())
	if err != nil {
		c.Fatal(err)
	}
	c.proxy = New(plan, "", zap.NewNop())
	pass(0)
}

// checkLoads holds each load to its targets, through the proxy and without.
func checkLoads(t *testing.T, loads []load) {
	t.Helper()
	for _, l := range loads {
		for _, by := range []passage{direct, cmp.Or(l.route, enforcing)} {
			targets := map[bool][]target{true: l.noProxy, false: l.targets}[by == direct]
			if len(targets) == 0 {
				continue
			}
			t.Run(l.name+"/"+string(by), func(t *testing.T) {
				l.run(t, by, func(c *cluster) {
					for _, goal := range targets {
						if report, met := goal.judge(c); met {
							c.Log(report)
						} else {
							c.Error("MISSED: ", report)
						}
					}
				})
			})
		}
	}
}

func (c *cluster) postToProxy(req *http.Request) (int, []byte, error) {
	got := c.serve(req)
	return got.Code, got.Body.Bytes(), req.Context().Err()
}

func (c *cluster) postToWebhook(req *http.Request) (int, []byte, error) {
	if c.transport != nil {
		req.RequestURI, req.URL.Scheme, req.URL.Host = "", c.scheme, c.host
		resp, err := c.transport.RoundTrip(req)
		if err != nil {
			return 0, nil, err
		}
		defer func() { _ = resp.Body.Close() }()
		body, err := io.ReadAll(resp.Body)
		return resp.StatusCode, body, err
	}
	// Where connections make no difference, it is much cheaper to have none.
	w, over, aborted := httptest.NewRecorder(), new(link), make(chan bool, 1)
	go func() {
		defer func() { aborted <- recover() != nil }()
		c.hook.ServeHTTP(w, req.WithContext(withLink(context.Background(), over)))
	}()
	select {
	case <-req.Context().Done():
		return 0, nil, req.Context().Err()
	case lost := <-aborted:
		if lost {
			return 0, nil, map[bool]error{true: syscall.ECONNRESET, false: io.EOF}[over.reset.Load()]
		}
		return w.Code, w.Body.Bytes(), nil
	}
}

func (c *cluster) elapsed() time.Duration { return time.Since(c.began) }

// once is a client that asks one time.
func (c *cluster) once(g group, q query) { c.insist(g, q, 1, 0) }

// insist is a client that asks until it is let in, as a node does after a 401.
func (c *cluster) insist(g group, q query, tries int, pause time.Duration) bool {
	for n := 1; ; n++ {
		at := c.elapsed()
		d := c.api.decide(q)
		last := d == granted || n == tries
		c.mu.Lock()
		c.tries[g] = append(c.tries[g], try{at, c.elapsed() - at, d, n > 1, last})
		c.mu.Unlock()
		if last {
			return d == granted
		}
		time.Sleep(pause)
	}
}

// atOnce starts n clients, and does not wait for them.
func (c *cluster) atOnce(n int, client func(i int)) {
	for i := range n {
		c.callers.Go(func() { client(i) })
	}
}

// steadily starts clients at a rate, whether or not earlier ones have an answer.
// It does not wait either.
func (c *cluster) steadily(perSecond int, lasts time.Duration, client func(i int)) {
	c.callers.Go(func() {
		gap := time.Second / time.Duration(perSecond)
		for i := range perSecond * int(lasts/time.Millisecond) / 1000 {
			c.callers.Go(func() { client(i) })
			time.Sleep(gap)
		}
	})
}

func (c *cluster) record(figure string, value float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.figures[figure] = value
}
