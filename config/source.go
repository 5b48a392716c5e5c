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

// Locate places a message that came of using the config. It goes to the key whose file
// it names last, since a cause comes last; or else to the key that it starts with, or
// to its webhook's upstream.
func (s Source) Locate(message string) Problem {
	within, best, subject := "", "", message
	for i, w := range s.Config.Webhooks {
		if rest, ok := strings.CutPrefix(message, fmt.Sprintf("webhook %q: ", w.Name)); ok {
			within, subject = element("webhooks", i), rest
			best = within + ".upstream"
		}
	}
	if key, _ := before(subject, " :,"); s.decoder.has(child(within, key)) {
		best = child(within, key)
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
