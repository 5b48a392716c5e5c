// Package worlds describes a webhook, its load and its faults as data, and plays
// that description through Breakwater or with no proxy.
//
// A World is either drawn from a seed (Draw) or has a name and targets (Named).
// It holds no state, so it can be played any number of times, and in two ways:
//
//   - Simulate plays it on fake time, through the product's real request path in
//     this process. A minute of a world takes a fraction of a second.
//   - Serve and Webhook.Play take any listener and any caller. `make faults` gives
//     them real sockets and a real kube-apiserver.
//
// Every contender meets the same arrivals and the same luck: what happens to a call
// depends only on the world's seed, the review, and how often it has been asked.
// The order in which goroutines run is not fixed, so two runs can differ slightly.
//
// A good review is served if it is allowed before its user leaves. A contender harms
// a world if it serves over two points, and at least three, fewer of them than no
// proxy does. The program in ./survey counts that over many worlds.
package worlds
