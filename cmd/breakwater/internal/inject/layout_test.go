package inject

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/breakwater/breakwater/config/yamldoc"
)

// meaning is the objects that kubectl's own decoder finds, each as JSON with sorted keys.
func meaning(t *testing.T, text string) (objects []string) {
	t.Helper()
	for from := kubeyaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096); ; {
		var raw json.RawMessage
		err := from.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return objects
		}
		must(t, err)
		if len(raw) == 0 || string(raw) == "null" {
			continue
		}
		var list struct{ Items []json.RawMessage }
		must(t, json.Unmarshal(raw, &list))
		if list.Items == nil {
			list.Items = []json.RawMessage{raw}
		}
		for _, item := range list.Items {
			sorted := jsontext.Value(item)
			must(t, sorted.Canonicalize())
			objects = append(objects, string(sorted))
		}
	}
}

func asList(documents, indent string) string {
	list := "apiVersion: v1\nitems:\n"
	for document := range strings.SplitSeq(strings.Replace(documents, lastLine, "---\n", 1), "\n---\n") {
		list += indent + "- " + strings.ReplaceAll(document, "\n", "\n  "+indent) + "\n"
	}
	return list + "kind: List\n"
}

// However manifests are written, the result is the one that their plain JSON gives.
func TestLayoutDoesNotChangeTheResult(t *testing.T) {
	plain := sample(t)
	objects := meaning(t, plain)
	list := `{"apiVersion":"v1","kind":"List","items":[` + strings.Join(objects, ",") + "]}"
	blockList, err := yaml.JSONToYAML([]byte(list))
	must(t, err)
	extra := func(text string) string {
		return sample(t, noArgs, noArgs+"\n          "+strings.ReplaceAll(text, "\n", "\n          "))
	}
	for name, input := range map[string]string{
		"as it is":          plain,
		"CRLF":              strings.ReplaceAll(plain, "\n", "\r\n"),
		"empty documents":   "---\n---\n# nothing\n---\n" + plain + "---\n",
		"the workload last": plain[:strings.Index(plain, "\n"+lastLine)],
		"a YAML List":       string(blockList),
		"an indented List":  asList(plain, "  "),
		"a List with CRLF":  strings.ReplaceAll(asList(plain, ""), "\n", "\r\n"),
		"a List that ends an edited item in kept lines": asList(sample(t, volumeLine, volumeLine+"      x: |+\n        a\n\n"), "  "),
		"a List with aliases between items":             asList(sample(t, "selector: {app: gate}", "selector: &app {app: gate}", "{labels: {app: gate}}", "{labels: *app}"), ""),
		"odd text in another item":                      asList(sample(t, plus("kind: Other\na: |2\n   in\n  out\nb: >+\n\n  one\n   two\n\nc: \"\\tx\\ny\"\nd: [yes, 0400, ~, 'a\n\n  b']")...), ""),
		"a JSON List":                                   list,
		"a List in flow":                                "# all of it\n" + list,
		"JSON values":                                   strings.Join(objects, "\n"),
		"JSON documents":                                "---\n" + strings.Join(objects, "\n---\n"),
		"JSON's escapes":                                strings.Replace(list, `"logs:1"`, `"a\/\ud83d\ude00\u0085"`, 1),
		"an anchored port":                              sample(t, "targetPort: admit", "targetPort: &p 9443", "  selector: {app: gate}\n", "  x: \"it\\u00e2\\u0080\\u0099s\\N\"\n  selector: {app: gate}\n", "not métrics\n", "\n    - {name: old, port: 1, targetPort: *p}\n"),
		"a shared list":                                 sample(t, "      volumes:\n", "      initContainers: [{name: first, ports: *p}]\n      volumes:\n", "          ports:\n", "          ports: &p\n"),
		"merge keys":                                    sample(t, "- name: logs", "- &base\n          name: logs\n          tty: true", noArgs, "<<: [*base, {tty: false, stdin: true}] # all of it\n          name: manager"),
		"a fraction":                                    extra("resources: {requests: {cpu: 0.5}}"),
		"a repeated key":                                extra("image: other"),
		"old scalars":                                   extra("x: [yes, No, on, 0400, 0x1f, 1e3, 1_000, '1', ~, 12:30, 2001-01-01T00:00:00Z, !!str 1]\ny: {a: , b}\nz:"),
		"long text":                                     extra("a: >\n  one\n    two\n\n  three\nb: |2+\n    in\n  \tx \n\nc: one\n  two\nd: |\n\n  # e"),
		"comments in flow":                              sample(t, "volumes:\n"+volumeLine, "volumes: [\n        {name: serving, secret: {secretName: gate-tls}}\n        , {name: 'a]', emptyDir: {}}, # it's [odd\n      ]\n"),
	} {
		t.Run(name, func(t *testing.T) {
			got := injected(t, input, Options{}).text
			want := injected(t, strings.Join(meaning(t, input), "\n"), Options{}).text
			if a, b := meaning(t, got), meaning(t, want); !slices.Equal(a, b) || len(a) != len(meaning(t, input))+1 {
				t.Errorf("got\n%s\nwant\n%s", a, b)
			}
			if crlf := strings.Count(got, "\r\n"); crlf > 0 && crlf != strings.Count(got, "\n") {
				t.Errorf("the line ends are mixed in %q", got)
			}
			for _, comment := range []string{"# Licensed", "# not métrics", "# Source:", "# the webhook", "# Filled by", "# it's [odd", "# nothing", "# all of it"} {
				if strings.Count(got, comment) != strings.Count(input, comment) {
					t.Errorf("%q is lost or repeated in\n%s", comment, got)
				}
			}
		})
	}
}

func TestOrderAndOtherDocumentsStay(t *testing.T) {
	input := sample(t)
	got := injected(t, input, Options{}).text
	if !strings.HasPrefix(got, input[:strings.Index(input, "apiVersion: apps")]) || !strings.HasSuffix(got, input[strings.Index(input, lastLine):]) {
		t.Errorf("a document that needs no edit changed in\n%s", got)
	}
	contains(t, got, "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: gate, namespace: guard}\n", "{containerPort: 9443, name: admit-direct}")
}

func TestCutOffJSONIsRefused(t *testing.T) {
	whole := strings.Join(meaning(t, sample(t)), "\n")
	for end := strings.LastIndex(whole, "\n") + 2; end < len(whole); end++ {
		if _, err := run(whole[:end], Options{}); err == nil {
			t.Errorf("took %q", whole[:end])
		}
	}
}

func TestAliasBombIsRefused(t *testing.T) {
	nested := "a0: &a0 [x, x]\n"
	for i := range 60 {
		nested += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	wide := "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a, ", 1000) + "]"
	for _, bomb := range []string{nested, wide, "a: &a {<<: *a}"} {
		if _, err := run(sample(t, plus(bomb)...), Options{}); !errors.Is(err, yamldoc.ErrAliases) {
			t.Errorf("got %v", err)
		}
	}
}

// Whatever is accepted comes out as a stream that a second run leaves alone.
func FuzzRun(f *testing.F) {
	f.Add(sample(f))
	f.Add(sample(f, secondSecret("tls", "targetPort: admit", "targetPort: 9443")...))
	f.Fuzz(func(t *testing.T, input string) {
		if first, err := run(input, Options{}); err == nil {
			if second, err := run(first.Manifests, Options{}); err != nil || first.Manifests != second.Manifests {
				t.Errorf("a second run gave %v on\n%s", err, first.Manifests)
			}
		}
	})
}

// Each value in turn is replaced by one of another shape, in new manifests and in injected ones.
func TestOddValueIsRefusedOrLosesNothing(t *testing.T) {
	shapes := []string{"", "[]", "{}", "[~]", "{a: [1]}", "x"}
	for added, input := range []string{injected(t, sample(t), Options{}).text, sample(t)} {
		tree, err := yamldoc.Parse(input)
		must(t, err)
		lines := strings.SplitAfter(input, "\n")
		for i, line := range lines {
			key, _, found := strings.Cut(line, ":")
			if !found {
				continue
			}
			indent, end := len(key)-len(strings.TrimLeft(key, " -")), i+1
			for end < len(lines) && (strings.HasPrefix(lines[end], strings.Repeat(" ", indent+1)) || strings.HasPrefix(lines[end], strings.Repeat(" ", indent)+"- ")) {
				end++
			}
			for _, shape := range []string{shapes[0], shapes[1+i%5]} {
				odd := strings.Join(lines[:i], "") + key + ": " + shape + "\n" + strings.Join(lines[end:], "")
				if result, err := run(odd, Options{Mode: "enforce", Limits: amounts(t, "memory=200Mi")}); err == nil && len(meaning(t, result.Manifests)) < len(tree.Values())+added {
					t.Errorf("objects were lost from\n%s", odd)
				}
			}
		}
	}
}
