package status

// Receipts say which peers have carried out the purges so far.
type Receipts struct {
	Peers []Receipt `json:"peers"`
	// Error is set if this instance cannot reach any peer, known or not.
	Error string `json:"error,omitempty"`
}

// Receipt is one peer's part of Receipts.
type Receipt struct {
	Address string `json:"address"`
	// Confirmed means that the verdicts are gone from its memory and its state file.
	Confirmed bool `json:"confirmed"`
	// Detail says why not.
	Detail string `json:"detail,omitempty"`
}
