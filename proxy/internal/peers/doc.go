// Package peers lets the instances of one control plane share allows, believed
// denials and purges. What may be taken from a peer is for package
// store to say; this one moves it, and keeps its times honest.
//
// # Asking, not telling
//
// Each instance asks each other one, once a second, for what follows its cursor, and
// gets one piece of bounded size. So a first join, a restart, a healed partition and
// an ordinary second all take the same path, a lost message is simply asked for
// again, and nothing queues up for a peer that is away. The cursor in the next
// question tells the sender what has arrived, which is how a purge is confirmed.
// memberlist finds the peers, encrypts, and carries the messages.
//
// While all is well, a peer is asked only for the allows that it was given itself.
// After any trouble with anyone, all are asked for everything that they hold.
// Kept tombstones are always passed on.
//
// # Time
//
// A piece holds ages, never dates, and is taken only as the answer to the one open
// question, which has a random number. It was therefore made between the asking and
// its arrival. An allow's age is counted back from the asking, and a tombstone's from
// the arrival. For example, a question goes out at 10 s and its answer comes at 12 s,
// with an allow and a purge that are each 5 s old. The allow is filed as sent at 5 s,
// and the purge as made at 7 s. So a delay only ever shortens a life, clocks need not
// agree, and a recorded piece is the answer to no question.
package peers
