package inject

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// list names the choices in an error. They come from the input, so they are quoted.
func list[T any](items []T, name func(T) string) string {
	var names []string
	for _, item := range items {
		names = append(names, strconv.Quote(name(item)))
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// unique returns name, shortened to limit and numbered if it is taken.
func unique(name string, limit int, taken func(string) bool) string {
	for n, suffix := 2, ""; ; n, suffix = n+1, strconv.Itoa(n) {
		if candidate := strings.TrimRight(name[:min(len(name), limit-len(suffix))], "-.") + suffix; !taken(candidate) {
			return candidate
		}
	}
}
