package config

import (
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
	"go.yaml.in/yaml/v4"
)

// reportUnknown names the key that was probably meant, and marks it broken so
// that one slip is not reported a second time as a missing setting.
func (d *decoder) reportUnknown(known []string, path string, key *yaml.Node) {
	remedy := "remove it"
	if len(d.problems) <= maxReported {
		remedy = d.suggest(known, path, key.Value)
	}
	d.reportAt(positionOf(key), path, "%s is not a known key; %s", child(path, excerpt(key.Value)), remedy)
}

func (d *decoder) suggest(known []string, path, key string) string {
	homes := homesOf(key, path)
	near, distance := nearest(key, known)
	first, cut := before(key, ".:=")
	switch {
	case near != "" && (distance == 0 || len(homes) == 0) && !cut:
		d.markBroken(child(path, near))
		return "did you mean " + near + "?"
	case cut && slices.Contains(known, first):
		d.markBroken(child(path, first))
		return `write "` + first + `: " with the colon and a space, and indent any keys below it`
	case len(homes) == 0:
		return "the keys here are " + strings.Join(known, ", ")
	}
	for _, home := range homes {
		if webhook, _, within := strings.Cut(path, "]"); within {
			home = strings.Replace(home, "webhooks[", webhook, 1)
		}
		d.markBroken(child(home, key))
	}
	switch homes[0] {
	case "":
		return "it belongs at the top level"
	case "webhooks[]":
		return "it belongs directly in an item of the webhooks list"
	default:
		return "it belongs under " + strings.Join(homes, " or ")
	}
}

// homesOf lists the sections that have key, and of those the closest to from.
func homesOf(key, from string) []string {
	var homes, nearby []string
	top, _ := before(from, ".[")
	for _, s := range settingsOf(new(Config)).sections() {
		switch {
		case !slices.Contains(s.keys(), key):
		case strings.HasPrefix(s.path, top):
			nearby = append(nearby, s.path)
		default:
			homes = append(homes, s.path)
		}
	}
	if len(nearby) > 0 {
		return nearby
	}
	return homes
}

func before(s, separators string) (string, bool) {
	if i := strings.IndexAny(s, separators); i >= 0 {
		return s[:i], true
	}
	return s, false
}

// nearest returns the key within a few edits of word, ignoring case, '_' and '-'.
// A swap of two neighbours is one edit, since that is the commonest slip.
func nearest(word string, keys []string) (best string, distance int) {
	fold := strings.NewReplacer("_", "", "-", "")
	word = fold.Replace(strings.ToLower(word))
	if len(word) > 32 {
		return "", 0
	}
	distance = max(1, len(word)/3) + 1
	for _, key := range keys {
		if n := edlib.OSADamerauLevenshteinDistance(word, strings.ToLower(key)); n < distance {
			best, distance = key, n
		}
	}
	return best, distance
}
