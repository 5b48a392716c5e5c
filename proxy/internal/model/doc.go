// Package model tests the promises of docs/failures.md and docs/revoke.md against random
// histories, on fake time. It holds only tests.
//
// A history is one to three instances before one webhook, and a few hundred steps: reviews,
// outages, revocations, purges, reloads, restarts, crashes, full disks and partitions. The
// seed fixes the steps. It also leaves out some kinds of step and favours others, since
// a fault that needs three rare events in a row is seldom met when all are equally likely.
//
// # The oracle
//
// The oracle is an outsider. It knows what the webhook said and when, what the operator did,
// and what callers were told. Each allow of the webhook carries its call's number, so one
// that reaches a caller can be traced to its call, whatever caches, disks and peers lay between.
//
// Where the promises leave Breakwater a choice, the oracle takes either answer. So it keeps
// two records. An ending is something that must have ended an allow, such as a purge, with
// the time from which each instance must know of it. A doubt is something that may have. No
// caller may get an allow that has an ending, and a known token must stay in if its allow has
// no doubt on it.
//
// # Planted bugs
//
// TestFindsPlantedBugs shows that the oracle can fail. It builds these tests over patched
// copies of the product's files, with go's -overlay flag, and runs them once for each bug.
package model
