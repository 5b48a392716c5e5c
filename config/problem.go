package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxReported keeps the error for a file of junk to a size that suits a log line.
const maxReported = 50

// position is 1-based. The zero value stands for the file as a whole.
type position struct{ line, column int }

func positionOf(n *yaml.Node) position { return position{n.Line, n.Column} }

// A problem's text has the form "path what is wrong; what to do".
type problem struct {
	position
	text string
}

// decoder holds what one Parse has learned. Its maps are keyed by a setting's
// path, such as "webhooks[0].limits.maxQueue"; the root is "".
type decoder struct {
	file     string // as the operator wrote it; empty for flags
	absolute string
	dir      string

	given map[string]position
	// broken settings have been reported once, and take no part in cross-checks.
	broken map[string]bool
	budget int

	problems []problem
	warnings []problem
}

func (d *decoder) has(path string) bool {
	_, ok := d.given[path]
	return ok
}

// sound reports whether none of paths, nor a section around one, is broken.
func (d *decoder) sound(paths ...string) bool {
	for _, path := range paths {
		for ; path != ""; path = parent(path) {
			if d.broken[path] {
				return false
			}
		}
	}
	return true
}

// locate finds a setting or, if it was left out, the section it is missing from.
func (d *decoder) locate(path string) position {
	for path != "" && !d.has(path) {
		path = parent(path)
	}
	return d.given[path]
}

func (d *decoder) reportAt(at position, format string, args ...any) {
	d.problems = append(d.problems, problem{at, fmt.Sprintf(format, args...)})
}

func (d *decoder) report(path, format string, args ...any) {
	d.broken[path] = true
	d.reportAt(d.locate(path), "%s %s", path, fmt.Sprintf(format, args...))
}

func (d *decoder) warn(path, format string, args ...any) {
	d.warnings = append(d.warnings, problem{d.locate(path), path + " " + fmt.Sprintf(format, args...)})
}

func (d *decoder) err() error {
	lines := d.lines(d.problems)
	if len(lines) == 0 {
		return nil
	}
	if more := len(lines) - maxReported; more > 0 {
		lines = append(lines[:maxReported], fmt.Sprintf("%s: and %d more problems", d.file, more))
	}
	return errors.New(strings.Join(lines, "\n"))
}

func (d *decoder) lines(problems []problem) []string {
	slices.SortStableFunc(problems, func(a, b problem) int {
		return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.column, b.column))
	})
	var lines []string
	for _, p := range problems {
		switch {
		case d.file == "":
			lines = append(lines, inFlagTerms(p.text))
		case p.line == 0:
			lines = append(lines, d.file+": "+p.text)
		default:
			lines = append(lines, fmt.Sprintf("%s:%d:%d: %s", d.file, p.line, p.column, p.text))
		}
	}
	return lines
}

func child(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func element(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

func parent(path string) string { return path[:max(0, strings.LastIndexAny(path, ".["))] }

// excerpt makes text from the file safe to print. Text too long to be a typo
// may be a pasted token, so only its start is shown.
func excerpt(s string) string {
	if len(s) > 32 {
		s = strings.ToValidUTF8(s[:8], "") + "..."
	}
	quoted := strconv.QuoteToASCII(s)
	if s == "" || strings.TrimSpace(s) != s {
		return quoted
	}
	return quoted[1 : len(quoted)-1]
}
