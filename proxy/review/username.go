package review

import kjson "sigs.k8s.io/json"

// Username returns the user that a token's allow names, as kube-apiserver will
// read it. It works on a stored allow, whose User is empty, and may contain the token.
func (a Answer) Username(token Token) string {
	if a.Verdict != Allow {
		return ""
	}
	var wire struct {
		Status struct {
			User struct {
				Username string `json:"username"`
			} `json:"user"`
		} `json:"status"`
	}
	_ = kjson.UnmarshalCaseSensitivePreserveInts(a.Fill(token).Body, &wire) // Read has decoded it before
	return wire.Status.User.Username
}
