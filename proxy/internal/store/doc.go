// Package store is everything that a process remembers of its webhooks'
// answers: the caches, the keys into them, purges, the state folder, and what is
// told to peers and taken from them.
//
// # One review, several keys
//
// A review's key is an HMAC of its upstream, route and canonical spelling. An allow
// may also lie under a key that the review had earlier: under the secret from before
// a key rotation, under the URL from before upstream.identity was set, or under the
// exact bytes that an older release hashed. A key cannot be converted without the
// token, which is never stored. So when a lookup misses, it works out the earlier
// keys from the review in hand, and moves what it finds there to today's key. The
// rest of the request path sees only that one.
//
// # Tombstones
//
// With peers, an allow has copies, and dropping one is not enough. A purge, or the
// denial of a standing allow, leaves a tombstone, which ends every allow of its
// subject whose call was sent before it. Each allow meets each tombstone once, under
// one lock, whichever comes first. Where their order is not certain the allow goes.
//
// No order rests on a wall clock. An allow's time is the earliest that it can have
// been, and a tombstone's the latest. Across a restart, a tombstone does not age
// while the process is down, and an allow becomes "unsure": any tombstone of its
// subject that it has not already met ends it. For example, a node saves Ann's allow
// and stops, Ann is purged elsewhere, and the node boots with its clock set back.
// The allow looks newer than the purge, and is dropped all the same.
//
// A tombstone made under another secret matches no key here. It puts every older
// allow in doubt, and each is withheld until a lookup has checked it under all secrets.
package store
