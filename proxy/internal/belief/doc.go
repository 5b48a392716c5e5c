// Package belief decides whether a webhook's denial of a token is true.
//
// # The problem
//
// Many webhooks answer "not authenticated" both when a token is bad and when
// their own backend is down. kube-apiserver caches either as a denial. Believing
// a false one locks a good user out, and removes the allow that would have carried
// them through the outage. Doubting a true one keeps a revoked token alive.
//
// Doubt never makes an allow. It only leaves a standing allow, one that is still
// in the cache, to run out the time that it already had.
//
// # The rules
//
// A token with no standing allow has nothing to lose. Its denial is believed if
// it came in time. A late one is remembered, so that a repeat costs no call, but
// the caller gets a failure, which kube-apiserver does not cache.
//
// For a token with a standing allow, the canary decides if there is one. It is
// asked after the denial, and the denial is believed if it passes. A call that
// stalled in an outage still ends in a denial once the outage is over, so a late
// denial also needs the canary not to have failed since the call was sent.
//
// With no canary, a timely denial is believed. A late one is believed when it
// repeats within five minutes, if the webhook allowed some other token before the
// repeat was sent and denied no other known user late in between. A [Witness]
// keeps that history.
//
// Several revoked tokens that are all denied late cast doubt on each other for
// ever. So one that is denied late again, by a webhook that has allowed others
// meanwhile, is singled out: it ranks low, and loses its allow once that can no
// longer be served stale.
//
// With several replicas, evidence belongs to the one that denied: the canary is
// asked there, and only its own allows count.
//
// # An example
//
// Ann's token is revoked, and the webhook takes 12 s to say so. The first denial is
// doubted, and Ann gets a stale allow. Bob then logs in. Ann's next denial is late
// too, but the webhook has shown that it works, so her allow is dropped.
package belief
