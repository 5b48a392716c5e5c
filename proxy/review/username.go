package review

// Identity is whom a token's allow names.
type Identity struct {
	Username string   `json:"username"`
	Groups   []string `json:"groups"`
}

// Identity reads a token's allow as kube-apiserver will. It works on a stored allow,
// whose User is empty, and may contain the token.
func (a Answer) Identity(token Token) Identity {
	if a.Verdict != Allow {
		return Identity{}
	}
	wire, _ := unmarshal[struct { // Read has decoded it before
		Status struct {
			User Identity `json:"user"`
		} `json:"status"`
	}](a.Fill(token).Body)
	return wire.Status.User
}

// Username is the name in the Identity.
func (a Answer) Username(token Token) string { return a.Identity(token).Username }
