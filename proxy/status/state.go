package status

import "time"

// State is how saving the state file has gone.
type State struct {
	// Error is why the last save failed, and is empty if it did not.
	Error        string    `json:"error,omitempty"`
	FailingSince time.Time `json:"failingSince,omitzero"`
	LastSaved    time.Time `json:"lastSaved,omitzero"`
}
