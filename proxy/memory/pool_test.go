package memory

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

const megabyte = 1 << 20

// fill takes all that a budget will give, in claims of one size.
func fill(b *Budget, size int64) (claims []Claim) {
	for {
		claim := b.Claim()
		err := claim.Grow(size)
		if err != nil {
			return claims
		}
		claims = append(claims, claim)
	}
}

func TestLargeBodiesOfAnyNumberOfWebhooksLeaveRoomForSmallReviews(t *testing.T) {
	pool, held := NewPool(Default), int64(0)
	for range 50 {
		b := pool.Budgets()
		for _, budget := range []*Budget{b.Bodies, b.Waiting, b.Replies} {
			held += int64(len(fill(budget, megabyte))) * megabyte
		}
	}
	const review = 24 << 10
	small := int64(len(fill(pool.Budgets().Requests, review)))
	if small < 700 || held+small*review > Default.Held() {
		t.Errorf("%d MiB of large bodies and %d small reviews are held, of %d MiB", held>>20, small, Default.Held()>>20)
	}
}

func TestGreedyWebhooksLeaveRoomForAnother(t *testing.T) {
	pool := NewPool(Default)
	var greedy []*Budget
	for range 11 {
		greedy = append(greedy, pool.Budgets().Bodies)
	}
	for range 100 {
		for _, b := range greedy {
			claim := b.Claim()
			_ = claim.Grow(megabyte)
		}
	}
	if len(fill(pool.Budgets().Bodies, megabyte)) == 0 {
		t.Error("the twelfth webhook got nothing")
	}
}

func TestBodyPastTheCeilingFitsAlone(t *testing.T) {
	if claims := fill(NewPool(Default).Budgets().Bodies, int64(Default)); len(claims) != 1 {
		t.Errorf("%d fit", len(claims))
	}
}

func TestSmallerWaiterPassesALargerOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bodies := NewPool(Default).Budgets().Bodies
		held := fill(bodies, megabyte)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		await := func(size int64) <-chan error {
			done := make(chan error, 1)
			go func() {
				claim := bodies.Claim()
				done <- claim.Await(ctx, size)
			}()
			synctest.Wait()
			return done
		}
		before, large, small := bodies.Used(), await(20*megabyte), await(megabyte)
		if len(small) > 0 {
			t.Fatal("a body got room that was not there")
		}
		held[0].Release()
		if smallErr, largeErr := <-small, <-large; smallErr != nil || !errors.Is(largeErr, ErrAtCapacity) || bodies.Used() != before {
			t.Errorf("the small one got %v and the large one %v; %d bytes are held, not %d", smallErr, largeErr, bodies.Used(), before)
		}
	})
}
