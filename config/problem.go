package config

import (
	"cmp"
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

// A Problem is one mistake, or one warning.
type Problem struct {
	// File is as the operator wrote it, and empty for flags.
	File string `json:"file"`
	// Line and Column start at 1. They are zero for the file as a whole.
	Line   int `json:"line"`
	Column int `json:"column"`
	// Key holds no text from the file: for an unknown key, it is the section around it.
	Key Key `json:"key"`
	// Message has the form "key what is wrong; what to do". It may quote the file.
	Message string `json:"message"`
}

func (p Problem) String() string {
	switch {
	case p.File == "":
		return p.Message
	case p.Line == 0:
		return p.File + ": " + p.Message
	default:
		return fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, p.Column, p.Message)
	}
}

// Problems is the error for a config that is not valid, in the file's order.
type Problems []Problem

func (ps Problems) Error() string {
	var lines []string
	for _, p := range ps[:min(len(ps), maxReported)] {
		lines = append(lines, p.String())
	}
	if more := len(ps) - maxReported; more > 0 {
		lines = append(lines, fmt.Sprintf("%s: and %d more problems", ps[0].File, more))
	}
	return strings.Join(lines, "\n")
}

// Redacted gives positions and keys but no text from the file, for a reader who may not see it.
func (ps Problems) Redacted() string {
	redacted := slices.Clone(ps)
	for i, p := range ps {
		redacted[i].Message = cmp.Or(string(p.Key), "the file") + " has a mistake"
	}
	return redacted.Error()
}

// decoder holds what one Parse has learned. Its maps are keyed by a setting's
// path, such as "webhooks[0].limits.maxQueue"; the root is "".
type decoder struct {
	// file is as the operator wrote it, and empty for flags.
	file, dir string
	given     map[string]position
	files     map[string]string
	// broken has the settings that have been reported, and around the sections that hold one.
	broken, around     map[string]bool
	problems, warnings Problems
}

func (d *decoder) has(path string) bool {
	_, ok := d.given[path]
	return ok
}

func (d *decoder) markBroken(path string) {
	d.broken[path] = true
	for ; path != ""; path = parent(path) {
		d.around[path] = true
	}
}

// sound reports whether nothing is broken in any of paths, nor is a section that holds one.
func (d *decoder) sound(paths ...string) bool {
	for _, path := range paths {
		for above := path; above != ""; above = parent(above) {
			if d.broken[above] || d.around[path] {
				return false
			}
		}
	}
	return true
}

// lacks reports whether each of paths is absent, and not just misspelt or misplaced.
func (d *decoder) lacks(paths ...string) bool {
	return !slices.ContainsFunc(paths, d.has) && d.sound(paths...)
}

// locate finds a setting or, if it was left out, the section it is missing from.
func (d *decoder) locate(path string) position {
	for path != "" && !d.has(path) {
		path = parent(path)
	}
	return d.given[path]
}

func (d *decoder) problem(at position, path, message string) Problem {
	if d.file == "" {
		message = inFlagTerms.Replace(message)
	}
	return Problem{d.file, at.line, at.column, Key(path), message}
}

// reportAt is for a mistake that lies within the section at path, and is no one setting's.
func (d *decoder) reportAt(at position, path, format string, args ...any) {
	d.problems = append(d.problems, d.problem(at, path, fmt.Sprintf(format, args...)))
}

func (d *decoder) report(path, format string, args ...any) {
	d.markBroken(path)
	d.reportAt(d.locate(path), path, "%s %s", path, fmt.Sprintf(format, args...))
}

// conflict reports a breach of a rule between settings, unless it may follow from a mistake that has been reported.
func (d *decoder) conflict(path, format string, args ...any) {
	if d.sound(path) {
		d.report(path, format, args...)
	}
}

func (d *decoder) warn(path, format string, args ...any) {
	d.warnings = append(d.warnings, d.problem(d.locate(path), path, path+" "+fmt.Sprintf(format, args...)))
}

func (ps Problems) sorted() Problems {
	slices.SortStableFunc(ps, func(a, b Problem) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return ps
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
