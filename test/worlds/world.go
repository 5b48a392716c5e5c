package worlds

import (
	"cmp"
	"slices"
	"time"
)

// World is one webhook, one load and what goes wrong. Its times count from the
// start of the load.
type World struct {
	// Name is a named world's own. A drawn world has the name of its fault.
	Name  string
	Story string
	Seed  uint64
	Kind  Kind

	// Replicas defaults to one, with any number of workers.
	Replicas []Replica
	Layout   Layout
	// HTTP2 has the webhook speak TLS and HTTP/2.
	HTTP2 bool
	// Median and Sigma give the log-normal time that a review takes a worker.
	Median time.Duration
	Sigma  float64
	Quota  Quota
	// Faults are tried in order, and the first that matches a call applies to it.
	Faults []Fault

	Streams []Stream
	// Timeout is kube-apiserver's, and defaults to kube-apiserver's default.
	Timeout time.Duration
	// Leaves is when a user gives up, and defaults to Timeout.
	Leaves time.Duration
	// TokenTTL is --authentication-token-webhook-cache-ttl.
	TokenTTL time.Duration
	// FailOpen stands for failurePolicy: Ignore.
	FailOpen bool

	// Reviews are judged from Start on. End is when the trouble is over.
	Start, End time.Duration
	// Outage means that no new review can be served between the two.
	Outage bool
	// Faultless marks a healthy webhook under a load that it can carry.
	Faultless bool

	Settings Settings
	// Targets must hold through Breakwater. Premises must hold with no proxy, which
	// shows that the world is what its story says.
	Targets, Premises []Target
}

// Kind is the sort of review that a world's webhook answers.
type Kind int

// The kinds of review.
const (
	Token Kind = iota
	Access
	Admission
)

func (k Kind) String() string { return [...]string{"token", "access", "admission"}[k] }

// Replica is one copy of the webhook. A worker carries on when its caller has left.
type Replica struct {
	// Workers is zero for any number.
	Workers int
	// Threaded makes the workers cores, which all calls share.
	Threaded bool
	// Slowness multiplies the time of each review, unless zero.
	Slowness float64
}

// Layout is how the replicas are reached. With no proxy they are always behind one address.
type Layout int

const (
	// OneAddress gives each new connection to the next replica, as a Service does.
	OneAddress Layout = iota
	// Listed tells the proxy of each replica.
	Listed
	// Sidecars puts a proxy before each replica, and those behind one address.
	Sidecars
)

// Quota answers 429 past a rate, which all replicas share. The zero value has no limit.
type Quota struct {
	PerSecond  float64
	Burst      int
	RetryAfter bool
}

// Fault changes some calls. Each condition that is left zero matches every call.
type Fault struct {
	From, To time.Duration
	// Replica and Attempt count from one.
	Replica, Attempt int
	Group            Group
	// Share is the part of the calls that it strikes, and Sticky has it strike the
	// same reviews on every attempt.
	Share  float64
	Sticky bool

	// Wait holds the call's worker first, and Pause holds it until To.
	Wait  time.Duration
	Pause bool
	// Reply then takes the place of the work, unless zero.
	Reply Reply
	// Slowness multiplies the work, unless zero.
	Slowness float64
}

func (f Fault) during(at time.Duration) bool { return at >= f.From && (f.To == 0 || at < f.To) }

// Reply is an HTTP error status, or one of the constants.
type Reply int

const (
	// Allow and Deny are verdicts.
	Allow Reply = iota + 1
	Deny
	// Reset ends the connection with a TCP reset.
	Reset
	// Down is a replica that is not running. Its fault takes only From, To and Replica.
	Down
	// throttled is a 429 with Retry-After.
	throttled
)

// Forever outlasts every load and every time-out.
const Forever = time.Hour

// Settings are what a world or a contender changes of Breakwater's defaults, each
// in YAML's flow style: "deadline: 3s".
type Settings struct {
	Observe           bool
	MaxConcurrent     int
	Webhook, Upstream []string
}

// With adds more settings to these.
func (s Settings) With(more Settings) Settings {
	return Settings{
		Observe: s.Observe || more.Observe, MaxConcurrent: cmp.Or(more.MaxConcurrent, s.MaxConcurrent),
		Webhook: slices.Concat(s.Webhook, more.Webhook), Upstream: slices.Concat(s.Upstream, more.Upstream),
	}
}

// CallTimeout is how long kube-apiserver gives a review, over all its attempts.
func (w World) CallTimeout() time.Duration {
	if w.Kind == Admission {
		return cmp.Or(w.Timeout, 10*time.Second)
	}
	return cmp.Or(w.Timeout, 30*time.Second)
}

// Patience is how long a user waits.
func (w World) Patience() time.Duration { return cmp.Or(w.Leaves, w.CallTimeout()) }

// Lasts is when the last stream ends.
func (w World) Lasts() (last time.Duration) {
	for _, s := range w.Streams {
		last = max(last, s.From, s.To)
	}
	return last
}

// PeakRate is the most arrivals in any one second.
func (w World) PeakRate() int {
	perSecond := make([]int, w.Lasts()/time.Second+1)
	for _, a := range w.arrivals() {
		perSecond[min(int(a.at/time.Second), len(perSecond)-1)]++
	}
	return slices.Max(perSecond)
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

func times(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }
