package inject

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// flag is a flag or an environment variable of a container.
type flag struct{ name, words, value string }

// flagsOf replaces each $(VARIABLE) whose value the manifest gives, and gives a
// variable from the pod's own fields the value of that field's name.
func flagsOf(container corev1.Container) (flags []flag) {
	var variables []string
	for _, variable := range container.Env {
		value := strings.NewReplacer(variables...).Replace(variable.Value)
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			value = from.FieldRef.FieldPath
		}
		flags = append(flags, flag{variable.Name, wordsOf(variable.Name), value})
		if value != "" && len(value) < 1024 { // no path is longer, and variables can double each other
			variables = append(variables, "$("+variable.Name+")", value, "${"+variable.Name+"}", value, "$"+variable.Name, value)
		}
	}
	// Splitting on spaces also reads the flags inside `sh -c`.
	words := strings.Fields(strings.NewReplacer(variables...).Replace(strings.Join(slices.Concat(container.Command, container.Args), " ")))
	for i, word := range words {
		name, value, joined := strings.Cut(strings.Trim(word, `"'`), "=")
		if !joined {
			value = "true"
			if i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
				value = words[i+1]
			}
		}
		if strings.HasPrefix(name, "-") {
			flags = append(flags, flag{name, wordsOf(name), strings.Trim(value, `"';`)})
		}
	}
	return flags
}

var (
	hump    = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)
	oneWord = regexp.MustCompile(`[a-z]+`)
	// servingWord is any run of the words that may name a server's own certificate or address.
	servingWord = regexp.MustCompile(`^((tls|ssl|https?|pki|x|id|identity|cert|certificate|crt|chain|pem|key|pair|private|public|secret|file|path|dir|directory|folder|name|volume|` +
		`server|serving|service|svc|secure|web|hook|admission|validating|validation|mutating|conversion|controller|manager|operator|bind|listen|addr|address|host|ip)s?)+$`)
	aboutTLS = regexp.MustCompile(`tls|ssl|cert|crt|pki|^identity\b`)
	// otherParty is in the name of someone else's certificate.
	otherParty = regexp.MustCompile(`\b(ca|cacerts?|cabundle|cafile|clientca|root|trust(ed)?|client|metrics|db|database|ldap|upstream|backend)\b`)
)

// wordsOf gives "tls ca file" for --tlsCAFile, and for TLS_CA_FILE.
func wordsOf(name string) string {
	return strings.Join(oneWord.FindAllString(strings.ToLower(hump.ReplaceAllString(name, "$1$3 $2$4")), -1), " ")
}

// aboutServing reports whether each word of a name is about serving, or is one of the webhook's own names.
func (in *injection) aboutServing(name string) bool {
	own := " " + wordsOf(strings.Join([]string{in.Service, in.workload.Name, in.webhook.Name, in.podLabels()["app"], in.podLabels()["app.kubernetes.io/name"]}, " "))
	return !slices.ContainsFunc(strings.Fields(wordsOf(name)), func(word string) bool {
		return !servingWord.MatchString(word) && !strings.Contains(own+" ", " "+word+" ") && (len(word) < 4 || !strings.Contains(own, " "+word))
	})
}

// servingFlags are the webhook's flags that are about its own listener.
func (in *injection) servingFlags() []flag {
	return filter(in.flags, func(f flag) bool { return in.aboutServing(f.name) && !otherParty.MatchString(f.words) })
}
