package proxy

import (
	"math/rand/v2"
	"net"

	"github.com/breakwater/breakwater/breaker"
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
}

func realEnvironment() environment {
	return environment{lookup: net.DefaultResolver.LookupNetIP, random: rand.Float64, secret: cache.NewSecret}
}

// Simulation is what test/worlds puts in place of the real environment.
type Simulation struct {
	Dial   upstream.DialFunc
	Lookup replicas.LookupFunc
	// Without is a rule of the gate to leave out, unless empty.
	Without breaker.Rule
}
