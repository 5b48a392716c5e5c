package proxy

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/peers"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/upstream"
	"github.com/breakwater/breakwater/proxy/upstream/replicas"
)

// environment is what a proxy takes from outside besides its files and the clock.
// Tests replace it, so that a seed fixes a whole history.
type environment struct {
	// dial is nil for the real network.
	dial   upstream.DialFunc
	lookup replicas.LookupFunc
	// random returns a number from 0 to 1.
	random func() float64
	secret func() cache.Secret
	// without is a rule that each gate leaves out.
	without breaker.Rule
	listen  peers.Listen
}

func realEnvironment() environment {
	return environment{lookup: net.DefaultResolver.LookupNetIP, random: rand.Float64, secret: cache.NewSecret, listen: peers.ListenMemberlist}
}

// Simulation is what test/worlds and the model put in place of the real environment.
type Simulation struct {
	Dial   upstream.DialFunc
	Lookup replicas.LookupFunc
	// Without is a rule of the gate to leave out, unless empty.
	Without breaker.Rule
	// Listen is the peers' network. Only a config with peers needs it.
	Listen peers.Listen
	// Seed fixes the cache's secret and every jitter, unless it is zero.
	Seed uint64
}

func (s Simulation) environment() environment {
	env := realEnvironment()
	env.dial, env.lookup, env.without, env.listen = s.Dial, s.Lookup, s.Without, s.Listen
	if s.Seed != 0 {
		// These hold no state, so the order in which goroutines ask does not matter.
		env.random = func() float64 { return rand.New(rand.NewPCG(s.Seed, uint64(time.Now().UnixNano()))).Float64() }
		env.secret = func() cache.Secret { return sha256.Sum256(fmt.Append(nil, s.Seed)) }
	}
	return env
}
