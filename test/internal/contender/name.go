package contender

import (
	"fmt"
	"slices"
	"strings"
)

// Name is one thing to put in front of a webhook.
type Name string

// The contenders.
const (
	None       Name = "none"
	Nginx      Name = "nginx"
	HAProxy    Name = "haproxy"
	Breakwater Name = "breakwater"
)

// All lists the contenders in the order that reports show them.
func All() Names { return Names{None, Nginx, HAProxy, Breakwater} }

// Title is the name as it is written in prose.
func (n Name) Title() string {
	return map[Name]string{None: "No proxy", Nginx: "nginx", HAProxy: "HAProxy", Breakwater: "Breakwater"}[n]
}

// Names is a flag.Value: a comma-separated list, or "all".
type Names []Name

func (n Names) String() string {
	words := make([]string, len(n))
	for i, name := range n {
		words[i] = string(name)
	}
	return strings.Join(words, ",")
}

// Set replaces the list.
func (n *Names) Set(list string) error {
	if list == "all" {
		*n = All()
		return nil
	}
	words := strings.Split(list, ",")
	for _, word := range words {
		if !slices.Contains(All(), Name(word)) {
			return fmt.Errorf("%q is not one of %s, or all", word, All())
		}
	}
	*n = slices.DeleteFunc(All(), func(name Name) bool { return !slices.Contains(words, string(name)) })
	return nil
}
