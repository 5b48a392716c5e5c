package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	core "k8s.io/api/core/v1"
)

// process is how kube-apiserver, or Breakwater, is started.
type process struct {
	view
	flags map[string]string
	env   map[string]string
	// pod is nil when it runs straight on the host.
	pod *core.PodSpec
	// mountAdvice says how to show it one more folder.
	mountAdvice string
	// strictSnap is set for Charmed's kube-apiserver.
	strictSnap bool
}

func newProcess() *process {
	return &process{flags: map[string]string{}, env: map[string]string{}}
}

var (
	variable   = regexp.MustCompile(`\$(?:\{(\w+)\}|\((\w+)\)|(\w+))`)
	assignment = regexp.MustCompile(`(?s)^([A-Za-z_]\w*)=(.*)$`)
)

// expand fills in the variables that are known, in a shell's spelling or a pod's.
func (p *process) expand(word string) string {
	return variable.ReplaceAllStringFunc(word, func(reference string) string {
		if value, known := p.env[strings.Trim(reference, "${}()")]; known {
			return value
		}
		return reference
	})
}

// flatten opens up the words that hold more words: a script for sh -c, or a
// variable full of flags. It notes each assignment on the way.
func (p *process) flatten(words []string, depth int) (flat []string) {
	const maxDepth = 4
	for _, given := range words {
		word := p.expand(given)
		isValue := len(flat) > 0 && strings.HasPrefix(flat[len(flat)-1], "--") && !strings.Contains(flat[len(flat)-1], "=")
		if match := assignment.FindStringSubmatch(word); match != nil && !isValue && !strings.Contains(word, "\n") {
			p.env[match[1]], word = match[2], match[2]
		}
		if depth < maxDepth && !strings.HasPrefix(given, "--") && strings.Contains(word, "--") && strings.ContainsFunc(word, unicode.IsSpace) {
			flat = append(flat, p.flatten(splitWords(word), depth+1)...)
		} else {
			flat = append(flat, word)
		}
	}
	return flat
}

// eachFlag finds --name=value and --name value. The value of a k3s flag is itself a flag.
func eachFlag(words []string, found func(name, value string)) {
	for i := 0; i < len(words); i++ {
		name, isFlag := strings.CutPrefix(words[i], "--")
		if !isFlag || name == "" || !unicode.IsLetter(rune(name[0])) {
			continue
		}
		name, value, hasValue := strings.Cut(name, "=")
		if !hasValue && i+1 < len(words) && (!strings.HasPrefix(words[i+1], "-") || name == rancherArg) {
			i++
			value = words[i]
		}
		found(name, value)
	}
}

// setFlag reads '_' as '-', lets a list grow and otherwise lets the last value
// win, as kube-apiserver does.
func (p *process) setFlag(name, value string) {
	name = strings.ReplaceAll(name, "_", "-")
	if earlier := p.flags[name]; earlier != "" && (name == "authorization-mode" || name == "enable-admission-plugins") {
		value = earlier + "," + value
	}
	p.flags[name] = value
}

func (p *process) setCommand(words []string) { eachFlag(p.flatten(words, 0), p.setFlag) }

func (p *process) lists(flag, item string) bool {
	return slices.Contains(strings.Split(strings.ReplaceAll(p.flags[flag], " ", ""), ","), item)
}

func (p *process) duration(flag string, fallback time.Duration) (time.Duration, error) {
	text, given := p.flags[flag]
	if !given {
		return fallback, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("--%s is not a duration with a unit, such as 30s", flag)
	}
	return d, nil
}

// splitWords reads quotes, backslashes and comments as a shell and systemd both
// do. It never fails, since the text may be any file that has flags in it.
func splitWords(text string) (words []string) {
	var (
		word             strings.Builder
		quote            rune
		escaped, comment bool
	)
	end := func() {
		if word.Len() > 0 {
			words = append(words, word.String())
		}
		word.Reset()
	}
	for _, r := range text {
		switch {
		case comment:
			comment = r != '\n'
		case escaped:
			if escaped = false; r != '\n' {
				word.WriteRune(r)
			}
		case r == '\\' && quote != '\'':
			escaped = true
		case quote != 0 && r == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(r)
		case r == '"' || r == '\'':
			quote = r
		case r == '#' && word.Len() == 0:
			comment = true
		case unicode.IsSpace(r) || r == ';':
			end()
		default:
			word.WriteRune(r)
		}
	}
	end()
	return words
}
