package config

import (
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
	"go.yaml.in/yaml/v4"
)

// reportUnknown names the key that was probably meant, and marks it broken so
// that one slip is not reported a second time as a missing setting.
func (d *decoder) reportUnknown(s section, path string, key *yaml.Node) {
	unknown := func(remedy string) {
		d.reportAt(positionOf(key), path, "%s is not a known key; %s", child(path, excerpt(key.Value)), remedy)
	}
	if len(d.problems) > maxReported {
		unknown("remove it")
		return
	}
	homes := homesOf(key.Value, path)
	near, distance := nearest(key.Value, s.keys())
	first, cut := before(key.Value, ".:=")
	switch {
	case near != "" && (distance == 0 || len(homes) == 0) && !cut:
		d.broken[child(path, near)] = true
		unknown("did you mean " + near + "?")
	case cut && slices.Contains(s.keys(), first):
		d.broken[child(path, first)] = true
		unknown(`write "` + first + `: " with the colon and a space, and indent any keys below it`)
	case len(homes) > 0:
		for _, home := range homes {
			d.excuse(path, child(home, key.Value))
		}
		unknown("it belongs " + under(homes))
	default:
		unknown("the keys here are " + strings.Join(s.keys(), ", "))
	}
}

// excuse marks a misplaced setting broken where it should have been.
func (d *decoder) excuse(from, home string) {
	webhook, _, within := strings.Cut(from, "]")
	switch {
	case !strings.HasPrefix(home, "webhooks[]"):
		d.broken[home] = true
	case within:
		d.broken[webhook+strings.TrimPrefix(home, "webhooks[")] = true
	case strings.HasPrefix(home, "webhooks[].upstream"):
		d.broken["webhooks"] = true
	}
}

func under(homes []string) string {
	if homes[0] == "" {
		return "at the top level"
	}
	if homes[0] == "webhooks[]" {
		return "directly in an item of the webhooks list"
	}
	return "under " + strings.Join(homes, " or ")
}

// homesOf lists the sections that have key, and of those the closest to from.
func homesOf(key, from string) []string {
	var homes []string
	walkSections("", configKeys(new(Config)), func(path string, s section) {
		if slices.Contains(s.keys(), key) {
			homes = append(homes, path)
		}
	})
	top, _ := before(from, ".[")
	nearby := slices.DeleteFunc(slices.Clone(homes), func(home string) bool { return !strings.HasPrefix(home, top) })
	if len(nearby) > 0 {
		return nearby
	}
	return homes
}

func walkSections(path string, v value, visit func(path string, s section)) {
	switch v := v.(type) {
	case section:
		visit(path, v)
		for _, f := range v {
			walkSections(child(path, f.key), f.value, visit)
		}
	case list[Webhook]:
		walkSections(path+"[]", v.item(&v.blank), visit)
	case list[RefuseRule]:
		walkSections(path+"[]", v.item(&v.blank), visit)
	}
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
