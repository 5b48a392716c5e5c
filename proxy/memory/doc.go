// Package memory divides the process's memory limit among what grows with load.
//
// Bounds for each webhook would add up past any limit, and one bound for all would
// let a hung webhook take everything. So all webhooks draw on one Pool, and each has
// a Budget for each use of it. A budget may grow only while it holds no more than a
// multiple of the room that would be left. (Network switches share their buffers by
// this rule, as "dynamic thresholds".) With a multiple of 3, one webhook alone gets
// three quarters of the room; two greedy ones get three sevenths each; and however
// many there are, some is left for a webhook that holds nothing yet.
//
// Large bodies, replies and the bodies that wait for room each have a ceiling too.
// Together those come to less than the pool, so small reviews always have room.
package memory
