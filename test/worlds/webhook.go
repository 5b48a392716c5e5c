package worlds

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Webhook is a world's webhook while it runs. It is healthy until Play is called.
type Webhook struct {
	// Address leads to each replica in turn, and Addresses each to one.
	Address   string
	Addresses []string

	world    World
	replicas []*replica
	quota    *rate.Limiter
	open     context.Context
	close    context.CancelFunc
	running  sync.WaitGroup

	mu                     sync.Mutex
	began                  time.Time
	attempts               map[reviewID]int
	calls                  []Call
	out, peak, troublePeak int
}

type replica struct {
	Replica
	number int
	// workers is nil if no call waits for one.
	workers   chan struct{}
	out, peak int
}

// Call is a review that reached a replica.
type Call struct {
	At      time.Duration
	Replica int
}

func newWebhook(w World) *Webhook {
	h := &Webhook{world: w, attempts: map[reviewID]int{}, quota: rate.NewLimiter(rate.Inf, 0)}
	h.open, h.close = context.WithCancel(context.Background())
	if w.Quota.PerSecond > 0 {
		h.quota = rate.NewLimiter(rate.Limit(w.Quota.PerSecond), w.Quota.Burst)
	}
	if w.Replicas == nil {
		w.Replicas = []Replica{{}}
	}
	for i, described := range w.Replicas {
		r := &replica{Replica: described, number: i + 1}
		if r.Workers > 0 && !r.Threaded {
			r.workers = make(chan struct{}, r.Workers)
		}
		h.replicas = append(h.replicas, r)
	}
	return h
}

// answer takes as long over one call as the world says.
func (h *Webhook) answer(r *replica, id reviewID) Reply {
	attempt := h.arrive(r, id)
	defer h.depart(r)
	if !h.quota.Allow() {
		if h.world.Quota.RetryAfter {
			return throttled
		}
		return http.StatusTooManyRequests
	}
	if r.workers != nil {
		r.workers <- struct{}{}
		defer func() { <-r.workers }()
	}
	dice := h.dice(id, attempt)
	luck, stream := dice.Float64(), h.world.Streams[id.stream]
	fault := h.fault(r, func(f Fault) bool {
		draw := luck
		if f.Sticky {
			draw = h.dice(id, 1).Float64()
		}
		return (f.Group == "" || f.Group == stream.Group) && (f.Attempt == 0 || f.Attempt == attempt) && (f.Share == 0 || draw < f.Share)
	})
	h.suffer(fault)
	if fault.Reply != 0 {
		return fault.Reply
	}
	h.work(r, times(h.world.Median, math.Exp(h.world.Sigma*dice.NormFloat64())*cmp.Or(r.Slowness, 1)*cmp.Or(fault.Slowness, 1)))
	if stream.Bad {
		return Deny
	}
	return Allow
}

func (h *Webhook) dice(id reviewID, attempt int) *rand.Rand {
	seed := sha256.Sum256(fmt.Append(nil, h.world.Seed, id.stream, id.number, attempt))
	return rand.New(rand.NewPCG(binary.BigEndian.Uint64(seed[:]), binary.BigEndian.Uint64(seed[8:])))
}

// fault is the first that is in force at a replica and strikes, or else the zero Fault.
func (h *Webhook) fault(r *replica, strikes func(Fault) bool) Fault {
	now := h.elapsed()
	i := slices.IndexFunc(h.world.Faults, func(f Fault) bool {
		return f.during(now) && (f.Replica == 0 || f.Replica == r.number) && strikes(f)
	})
	if i < 0 {
		return Fault{}
	}
	return h.world.Faults[i]
}

func (h *Webhook) suffer(f Fault) {
	if f.Pause {
		sleep(h.open, f.To-h.elapsed())
	}
	sleep(h.open, f.Wait)
}

// work has threads share the cores, and lose a little to switching between them.
func (h *Webhook) work(r *replica, alone time.Duration) {
	if !r.Threaded || r.Workers == 0 {
		sleep(h.open, alone)
		return
	}
	const slices, switching = 8, 1.1
	for range slices {
		h.mu.Lock()
		crowding := max(1, float64(r.out)/float64(r.Workers))
		h.mu.Unlock()
		sleep(h.open, times(alone/slices, math.Pow(crowding, switching)))
	}
}

func (h *Webhook) arrive(r *replica, id reviewID) (attempt int) {
	now := h.elapsed()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, Call{now, r.number})
	h.out++
	r.out++
	h.peak = max(h.peak, h.out)
	if now >= h.world.Start {
		r.peak = max(r.peak, r.out)
	}
	if now >= h.world.Start && now < h.world.End {
		h.troublePeak = max(h.troublePeak, h.out)
	}
	h.attempts[id]++
	return h.attempts[id]
}

func (h *Webhook) depart(r *replica) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.out--
	r.out--
}

// elapsed is negative before the load begins.
func (h *Webhook) elapsed() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.began.IsZero() {
		return -1
	}
	return time.Since(h.began)
}

func sleep(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}
