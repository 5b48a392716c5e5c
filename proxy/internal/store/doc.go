// Package store is everything that a process remembers of its webhooks' answers, and
// the one judge of whether an allow may still be given.
//
// # Tombstones
//
// An allow has many copies: in a call under way, under another key or URL, at a peer,
// on disk. Nobody hunts them down. A believed denial or a purge leaves a tombstone, and
// every allow passes [Store.endings] on its way out. It is given only if no tombstone of
// its token, review or user is later than its call. An allow notes the last tombstone
// that it has met, so a cache hit usually costs one comparison.
//
// Most denials are of junk, and end nothing. These are passing: they are held in memory
// and told to peers, in case a call is under way or a peer has an allow. One that finds an
// allow is kept as a purge is: written to disk at once, and passed on for a day beyond
// the longest life that any allow is known to have.
//
// Two weaker things end allows at the same door. A user whose newer answer lacks a group
// gets a tombstone for that group, which stops stale use only. A refuse rule that has
// been lifted still ends the allows from before that.
//
// # Time
//
// No order rests on a wall clock. An allow's time is the earliest that it can have been,
// and a tombstone's the latest. Across a restart a tombstone does not age, and an allow
// becomes "unsure": any tombstone of its subject that it has not already met ends it. For
// example, a node saves Ann's allow and stops, Ann is purged elsewhere, and the node boots
// with its clock set back. The allow looks newer than the purge, and ends all the same.
// The exception is a tombstone that may be old news, such as a lost group: it goes by time
// alone, or it would end the allows of a user who has since been let back in.
//
// # One review, several keys
//
// A review's key is an HMAC of its upstream, route and canonical spelling. Its allow may
// lie under an earlier key: under the secret from before a key rotation, under the URL
// from before upstream.identity was set, or under the exact bytes that the first release
// hashed. Tombstones may be under other secrets too. A key cannot be converted without
// the token, which is never stored. So an [Inquiry] works out every name from the review
// in hand, and moves what it finds to today's key. A hit, which parses nothing, is
// withheld while there is a tombstone that only an Inquiry could match. The first release's
// keys come only out of a state file, so they are worked out only while such allows last.
//
// # Locks
//
// One lock covers the caches and the tombstones. Whatever visits every allow lets go
// of it after each few hundred, and nothing touches the disk while it is held.
package store
