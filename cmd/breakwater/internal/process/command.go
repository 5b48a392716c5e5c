package process

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/google/shlex"
)

var (
	variable   = regexp.MustCompile(`\$(?:\{(\w+)\}|\((\w+)\)|(\w+))`)
	assignment = regexp.MustCompile(`(?s)^([A-Za-z_]\w*)=(.*)$`)
)

// expand fills in the variables that are known, in a shell's spelling or a pod's.
func (p *Process) expand(word string) string {
	return variable.ReplaceAllStringFunc(word, func(reference string) string {
		if value, known := p.Env[strings.Trim(reference, "${}()")]; known {
			return value
		}
		return reference
	})
}

// flatten opens up the words that hold more words: a script for sh -c, or a
// variable full of flags. It notes each assignment on the way.
func (p *Process) flatten(words []string, depth int) (flat []string) {
	const maxDepth = 4
	for _, given := range words {
		word := p.expand(given)
		isValue := len(flat) > 0 && strings.HasPrefix(flat[len(flat)-1], "--") && !strings.Contains(flat[len(flat)-1], "=")
		if match := assignment.FindStringSubmatch(word); match != nil && !isValue && !strings.Contains(word, "\n") {
			p.Env[match[1]], word = match[2], match[2]
		}
		if depth < maxDepth && !strings.HasPrefix(given, "--") && strings.Contains(word, "--") && strings.ContainsFunc(word, unicode.IsSpace) {
			flat = append(flat, p.flatten(splitWords(word), depth+1)...)
		} else {
			flat = append(flat, word)
		}
	}
	return flat
}

// EachFlag finds --name=value and --name value. The value of k3s's --*-arg is itself a flag.
func EachFlag(words []string, found func(name, value string)) {
	for i := 0; i < len(words); i++ {
		name, isFlag := strings.CutPrefix(words[i], "--")
		if !isFlag || name == "" || !unicode.IsLetter(rune(name[0])) {
			continue
		}
		name, value, hasValue := strings.Cut(name, "=")
		if !hasValue && i+1 < len(words) && (!strings.HasPrefix(words[i+1], "-") || strings.HasSuffix(name, "-arg")) {
			i++
			value = words[i]
		}
		found(name, value)
	}
}

// SetFlag reads '_' as '-', lets a list grow and otherwise lets the last value
// win, as kube-apiserver does.
func (p *Process) SetFlag(name, value string) {
	name = strings.ReplaceAll(name, "_", "-")
	if earlier := p.Flags[name]; earlier != "" && (name == "authorization-mode" || name == "enable-admission-plugins") {
		value = earlier + "," + value
	}
	p.Flags[name] = value
}

func (p *Process) setCommand(words []string) {
	p.Command = p.flatten(words, 0)
	EachFlag(p.Command, p.SetFlag)
}

// SetEnv takes words of the form NAME=value.
func (p *Process) SetEnv(assignments []string) {
	for _, text := range assignments {
		name, value, _ := strings.Cut(text, "=")
		p.Env[name] = value
	}
}

// splitWords reads quotes, backslashes and comments as a shell and systemd both do.
// The text may be any file that has flags in it, so a quote left open only ends the words.
func splitWords(text string) (words []string) {
	lexer := shlex.NewLexer(strings.NewReader(strings.ReplaceAll(text, "\\\n", " ")))
	for word, err := lexer.Next(); err == nil; word, err = lexer.Next() {
		words = append(words, strings.TrimSuffix(word, ";"))
	}
	return words
}

// Last returns the value that wins, or "".
func Last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}
