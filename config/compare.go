package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A Key is the dotted path of a setting, such as "log.format". A Problem's gives
// a webhook's place, as in "webhooks[0].deadline", and Diff's gives its name.
type Key string

// Diff returns the keys whose values differ, sorted. A webhook that only one
// config has is a single key, "webhooks[NAME]".
func Diff(a, b *Config) []Key {
	before, after := a.flatten(""), b.flatten("")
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
	// Where these are is the node's affair.
	shared.State.Dir, shared.Admin.Socket = strconv.FormatBool(c.State.Dir != ""), strconv.FormatBool(c.Admin.Socket != "")
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", shared.flatten(filepath.Dir(c.File)+"/"))) // fmt sorts a map
	return hex.EncodeToString(sum[:6])
}

// flatten maps each key that is on to its value, with dir cut from the start of each file.
func (c *Config) flatten(dir string) map[string]string {
	values := map[string]string{}
	var add func(path string, s setting)
	add = func(path string, s setting) {
		switch {
		case path == "webhooks":
			for i, item := range s.parts() {
				name := "webhooks[" + c.Webhooks[i].Name + "]"
				values[name] = "present"
				add(name, item)
			}
		case s.isSection():
			for _, part := range s.parts() {
				add(child(path, part.key), part)
			}
		case s.isList(): // no list's order has a meaning, and no value holds a line break
			var items []string
			for _, item := range s.parts() {
				items = append(items, fmt.Sprintf("%#v", item.value))
			}
			slices.Sort(items)
			values[path] = strings.Join(items, "\n")
		case s.isFile():
			values[path] = strings.TrimPrefix(s.value.String(), dir)
		default:
			values[path] = s.encode().Value
		}
	}
	add("", settingsOf(c))
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return values
}
