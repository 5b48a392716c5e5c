// Package belief decides whether a webhook has really refused a token.
//
// Many webhooks answer "not authenticated" both when a token is bad and when their own
// backend is down, and some give an error for both. Believing a false refusal locks a
// good user out. Doubting a true one keeps a revoked token alive. Doubt never makes an
// allow: it only leaves a standing one to run out the time that it already had.
//
// A token with no standing allow has nothing to lose. Its denial is believed if it came in
// time. A late one is remembered, so that a repeat costs no call, but the caller gets a
// failure, which kube-apiserver does not cache.
//
// For a token with a standing allow the canary, if there is one, is asked after the denial.
// Unless that fails, a timely denial is believed. A call from an outage can end in a denial
// once the outage is over, so a late one needs a prompt pass, and no miss since it was sent.
//
// Other late denials, and errors, go to the [Witness]. A stale allow is for a failure that is
// shared, so a token that fails again and again while others of its family are promptly
// allowed has been refused. A slow allow vouches for nothing: a webhook that has lost one
// backend may deny its users late, and let the rest in after the same wait. With several
// replicas, only the one that failed can vouch.
//
// For example, Ann's token is revoked, and the webhook takes 12 s to say so. The first denial
// is doubted, and Ann gets a stale allow. Bob then logs in at once. Ann's next denial is late
// too, but the webhook has shown that it works, so her allow ends.
package belief
