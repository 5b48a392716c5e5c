package breaker

// Rule names one of the gate's rules, so that `make worlds` can leave it out and
// show what is lost.
type Rule string

// Rules lists the rules that can be left out.
func Rules() []Rule { return nil }
