package config

import (
	"errors"
	"strings"
)

// Flags are the settings of a serve that has no file. Empty means the default.
type Flags struct {
	Upstream           string
	UpstreamKubeconfig string
	Listen             string
	AdminListen        string
	Insecure           bool
}

// FromFlags makes a Config with one webhook, named "default", under the same
// rules as a file. Relative paths start at the working directory.
func FromFlags(f Flags) (*Config, error) {
	if (f.Upstream == "") == (f.UpstreamKubeconfig == "") {
		return nil, errors.New("give one of --config, --upstream and --upstream-kubeconfig")
	}
	d, err := newDecoder("")
	if err != nil {
		return nil, err
	}
	upstream := section{{"url", "", verbatim(&f.Upstream)}, {"kubeconfig", "", verbatim(&f.UpstreamKubeconfig)}}
	webhooks := list[section]{
		items: &[]section{{{"upstream", "", upstream}}},
		item:  func(s *section) value { return *s },
	}
	return d.config(section{
		{"listen", "", section{{"address", "", verbatim(&f.Listen)}, {"insecure", "", boolean(&f.Insecure)}}},
		{"admin", "", section{{"address", "", verbatim(&f.AdminListen)}}},
		{"webhooks", "", webhooks},
	}.encode())
}

func inFlagTerms(message string) string {
	return strings.NewReplacer(
		"webhooks[0].upstream.url", "--upstream",
		"webhooks[0].upstream.kubeconfig", "--upstream-kubeconfig",
		"listen.address", "--listen",
		"admin.address", "--admin-listen",
		"listen.insecure", "--insecure",
		"listen.tls", "listen.tls in a config file",
	).Replace(message)
}
