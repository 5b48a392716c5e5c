package inject

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestOnlyTheEditedLinesChange(t *testing.T) {
	plain := sample(t)
	for name, input := range map[string]string{
		"as it is":               plain,
		"CRLF":                   strings.ReplaceAll(plain, "\n", "\r\n"),
		"a byte order mark":      byteOrderMark + plain,
		"empty documents":        "---\n---\n# nothing\n---\n" + plain + "---\n",
		"the workload last":      plain[:strings.Index(plain, "\n"+lastLine)],
		"anchors":                sample(t, "{matchLabels: {app: gate}}", "{matchLabels: &l {app: gate}}", "{labels: {app: gate}}", "{labels: *l}"),
		"a script at the end":    sample(t, mountLine, mountLine+"          command:\n          - |\n            a\n\n            # b\n"),
		"brackets on many lines": sample(t, "volumes:\n"+volumeLine, "volumes: [\n        {name: identity, secret: {secretName: gate-id}}\n        , {name: 'a]''', emptyDir: {}}, # it's [odd\n      ]\n"),
	} {
		t.Run(name, func(t *testing.T) {
			got := injected(t, input, Options{})
			rest := strings.Split(got.text, "\n")
			var changed []string
			for line := range strings.SplitSeq(input, "\n") {
				if i := slices.Index(rest, line); i >= 0 {
					rest = rest[i+1:]
				} else if !strings.Contains(line, "it's [odd") {
					changed = append(changed, strings.TrimSpace(line))
				}
			}
			if want := []string{"- {containerPort: 9443, name: admit}", "port: admit"}; !slices.Equal(changed, want) || got.wiring != usual || got.warnings != "" {
				t.Errorf("changed %q, with the warnings %q, in\n%s", changed, got.warnings, got.text)
			}
			if crlf := strings.Count(got.text, "\r\n"); crlf > 0 && crlf != strings.Count(got.text, "\n") {
				t.Errorf("the line ends are mixed in %q", got.text)
			}
		})
	}
}

func TestListsJSONAndUTF16(t *testing.T) {
	parsed, err := parseStream([]byte(sample(t)))
	must(t, err)
	var items []json.RawMessage
	var values bytes.Buffer
	for _, o := range parsed.objects {
		items = append(items, o.raw)
		must(t, json.Indent(&values, append(o.raw, '\n'), "", "\t"))
	}
	list := map[string]any{"apiVersion": "v1", "kind": "List", "items": items}
	indented, err := json.MarshalIndent(list, "", "  ")
	must(t, err)
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(byteOrderMark+sample(t))))
	must(t, err)
	for name, input := range map[string]string{
		"a YAML List": block(list), "a JSON List": string(indented), "JSON on one line": flow(list), "JSON values": values.String(), "UTF-16": string(wide),
	} {
		t.Run(name, func(t *testing.T) {
			got := injected(t, input, Options{})
			if got.wiring != usual || got.warnings != "" || (jsonStarts(got.text) == nil) != (jsonStarts(input) == nil) {
				t.Errorf("wired as %q, with the warnings %q, in\n%s", got.wiring, got.warnings, got.text)
			}
		})
	}
}

func TestEditDoesNotLeakThroughAnAlias(t *testing.T) {
	got := injected(t, sample(t, "      volumes:\n", "      initContainers: [{name: first, ports: *p}]\n      volumes:\n", "          ports:\n", "          ports: &p\n"), Options{})
	if name := got.pod.InitContainers[0].Ports[1].Name; name != "admit" {
		t.Errorf("the alias now has the port %q", name)
	}
	contains(t, got.warnings, "line 12 was written out afresh")
	contains(t, got.text, "# Licensed", lastLine)
}

// Whatever is accepted comes out as a stream that a second run leaves alone.
func FuzzRun(f *testing.F) {
	f.Add(sample(f))
	f.Add(sample(f, secondSecret("tls", "targetPort: admit", "targetPort: 9443")...))
	f.Fuzz(func(t *testing.T, input string) {
		if first, err := run(input, Options{}); err == nil {
			if second, err := run(string(first.Manifests), Options{}); err != nil || !bytes.Equal(first.Manifests, second.Manifests) {
				t.Errorf("a second run gave %v on\n%s", err, first.Manifests)
			}
		}
	})
}
