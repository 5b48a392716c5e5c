package event

// Refreshing is a cause of stale allows and never an outcome: cache.staleAfter had
// passed, and the call went on. Nothing has failed.
const Refreshing Outcome = "refreshing"
