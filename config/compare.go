package config

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A Key is the dotted path of a setting, such as "log.format". A Problem's gives
// a webhook's place, as in "webhooks[0].deadline", and Diff's gives its name.
type Key string

var fileKey = regexp.MustCompile(`(File|\.(file|dir|socket|kubeconfig))$`)

// Diff returns the keys whose values differ, sorted. A webhook that only one
// config has is a single key, "webhooks[NAME]".
func Diff(a, b *Config) []Key {
	before, after := a.flatten(), b.flatten()
	all := maps.Clone(before)
	maps.Copy(all, after)
	var keys []Key
	for _, key := range slices.Sorted(maps.Keys(all)) {
		within := len(keys) > 0 && strings.HasPrefix(key, string(keys[len(keys)-1])+".")
		if before[key] != after[key] && !within {
			keys = append(keys, Key(key))
		}
	}
	return keys
}

// Fingerprint is a short hash of the settings that should be the same on every
// node. It covers the names of files, never what they hold.
func (c *Config) Fingerprint() string {
	shared := *c
	shared.Listen.Address, shared.Admin.Address = "", ""
	shared.Peers.Address, shared.Peers.Join = "", nil // a node may list only the others
	shared.Webhooks = slices.Clone(c.Webhooks)
	for i := range shared.Webhooks {
		// An identity says that each node reaches the webhook in its own way.
		if u := &shared.Webhooks[i].Upstream; u.Identity != "" {
			u.URL, u.Kubeconfig, u.Replicas, u.TLS.ServerName = nil, "", nil, ""
		}
	}
	settings, hash := shared.flatten(), sha256.New()
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		value := settings[key]
		if key == "state.dir" || key == "admin.socket" {
			value = "on" // where they are is the node's affair
		} else if fileKey.MatchString(key) {
			value = strings.TrimPrefix(value, filepath.Dir(c.File)+"/")
		}
		_, _ = fmt.Fprintf(hash, "%s %q\n", key, value)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:6])
}

// flatten maps each key that is on to its value. No list's order has a meaning.
func (c *Config) flatten() map[string]string {
	settings := map[string]string{}
	var add func(path string, n *yaml.Node)
	add = func(path string, n *yaml.Node) {
		switch {
		case path == "webhooks":
			for i, item := range n.Content {
				name := "webhooks[" + c.Webhooks[i].Name + "]"
				settings[name] = "present"
				add(name, item)
			}
		case n.Kind == yaml.MappingNode:
			for pair := range slices.Chunk(n.Content, 2) {
				add(child(path, pair[0].Value), pair[1])
			}
		case canonical(n) != "":
			settings[path] = canonical(n)
		}
	}
	add("", configKeys(c).encode())
	return settings
}

// canonical is unambiguous because no value holds a line break or a tab.
func canonical(n *yaml.Node) string {
	parts := make([]string, len(n.Content))
	for i, item := range n.Content {
		parts[i] = canonical(item)
	}
	if n.Kind == yaml.MappingNode {
		return strings.Join(parts, "\t")
	}
	slices.Sort(parts)
	return n.Value + strings.Join(parts, "\n")
}
