package proxy

import (
	"math/rand/v2"

	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/upstream"
)

// environment is what a proxy takes from outside besides its files and the clock.
// Tests replace it, so that a seed fixes a whole history.
type environment struct {
	// dial is nil for the real network.
	dial upstream.DialFunc
	// random returns a number from 0 to 1.
	random func() float64
	secret func() cache.Secret
}

func realEnvironment() environment { return environment{random: rand.Float64, secret: cache.NewSecret} }
