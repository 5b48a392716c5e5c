package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Source is a valid config, and the file that it came from.
type Source struct {
	Config   *Config
	Warnings Problems
	decoder  *decoder
}

// Locate places a message about the files that the config names. It goes to the key
// whose file it names last, since a cause comes last, or else to its webhook's upstream.
func (s Source) Locate(message string) Problem {
	var within, best string
	for i, w := range s.Config.Webhooks {
		if strings.HasPrefix(message, fmt.Sprintf("webhook %q", w.Name)) {
			within = element("webhooks", i)
			best = within + ".upstream"
		}
	}
	furthest := 0
	for _, key := range slices.Sorted(maps.Keys(s.decoder.files)) {
		file := s.decoder.files[key]
		if at := strings.LastIndex(message, file); at >= 0 && at+len(file) > furthest && strings.HasPrefix(key, within) {
			best, furthest = key, at+len(file)
		}
	}
	return s.decoder.problem(s.decoder.locate(best), best, message)
}
