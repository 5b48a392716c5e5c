package setup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/breakwater/breakwater/config"
)

// entries are the plan's routes, as items of the list under webhooks.
func (p *Plan) entries() string {
	var text strings.Builder
	for _, r := range p.routes {
		fmt.Fprintf(&text, "- name: %s\n", quoteUnlessWord(r.Name))
		if r.Path != "/" {
			fmt.Fprintf(&text, "  path: %s\n", r.Path)
		}
		text.WriteString("  # observe forwards everything and measures. enforce protects.\n  mode: observe\n")
		text.WriteString("  upstream:\n" + r.upstream + p.options.settings())
	}
	return text.String()
}

// quoteUnlessWord keeps YAML from reading a name as a number or as null.
func quoteUnlessWord(name string) string {
	if name[0] < 'a' || slices.Contains([]string{"null", "true", "false"}, name) {
		return `"` + name + `"`
	}
	return name
}

func (p *Plan) addConfig(peers string) error {
	o := p.options
	values := []string{DefaultListen, o.Listen.String(), DefaultAdmin, o.Admin.String(), exampleState, o.StateDir}
	if o.Form == Systemd {
		values = append(values,
			"# When the node shuts down, kube-apiserver needs answers until it has gone.\n  delay: 60s",
			"# systemd holds the ports through a restart, and stops kube-apiserver first.\n  delay: 0s")
	}
	head, err := fillInUpTo("breakwater.yaml", "webhooks:\n", values...)
	if err != nil {
		return err
	}
	text := []byte(strings.TrimSuffix(head, "webhooks:\n") + peers + "webhooks:\n" + p.entries())
	if _, err := config.Parse(o.configFile(), text); err != nil {
		return fmt.Errorf("nothing was written, since the config would not load:\n%w", err)
	}
	p.add("proxy/breakwater.yaml", text, everyone)
	return nil
}

// extendConfig inserts text and rewrites none, so the operator's comments and
// layout stay. Loading both versions proves that no earlier webhook changed.
func (p *Plan) extendConfig(peers string) error {
	file := p.options.configFile()
	old, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	before, err := config.Parse(file, old)
	if err != nil {
		return err
	}
	if peers != "" && before.Peers.KeyFile != "" {
		return fmt.Errorf("%s has peers already; to change them, edit it", file)
	}
	for _, r := range p.routes {
		if slices.ContainsFunc(before.Webhooks, func(w config.Webhook) bool { return w.Name == r.Name || w.Path == r.Path }) {
			return fmt.Errorf("%s already has a webhook named %s, or one at %s; choose another --name", file, r.Name, r.Path)
		}
	}
	text, err := insertAfterWebhooks(string(old), p.entries(), peers)
	if err != nil {
		return fmt.Errorf("cannot add to %s: %w", file, err)
	}
	after, err := config.Parse(file, []byte(text))
	if err != nil {
		return fmt.Errorf("nothing was written, since the config would no longer load:\n%w", err)
	}
	if len(after.Webhooks) != len(before.Webhooks)+len(p.routes) || !reflect.DeepEqual(after.Webhooks[:len(before.Webhooks)], before.Webhooks) {
		return fmt.Errorf("nothing was written, since adding to %s would change a webhook that it has; give each one a name", file)
	}
	p.update("proxy/breakwater.yaml", []byte(text), everyone)
	return nil
}

// insertAfterWebhooks puts items at the end of that list, and then top-level keys.
func insertAfterWebhooks(text, items, keys string) (string, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return "", err
	}
	pairs := document.Content[0].Content
	at := 0
	for at < len(pairs) && pairs[at].Value != "webhooks" {
		at += 2
	}
	if at == len(pairs) || pairs[at+1].Kind != yaml.SequenceNode || pairs[at+1].Style&yaml.FlowStyle != 0 {
		return "", errors.New(`write its webhooks as a list with "- " before each, not in brackets`)
	}
	lines := slices.Collect(strings.Lines(text))
	end := len(lines)
	if at+2 < len(pairs) {
		end = pairs[at+2].Line - 1
	}
	// A comment at the margin belongs to what follows it.
	for strings.TrimSpace(lines[end-1]) == "" || strings.HasPrefix(lines[end-1], "#") || strings.HasPrefix(lines[end-1], "...") {
		end--
	}
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	var added []string
	indented := func(block string, column int) {
		for line := range strings.Lines(block) {
			added = append(added, strings.Repeat(" ", cmp.Or(column, 1)-1)+strings.TrimSuffix(line, "\n")+newline)
		}
	}
	indented(items, pairs[at+1].Column)
	indented(keys, pairs[at].Column)
	lines[end-1] = strings.TrimRight(lines[end-1], "\r\n") + newline
	return strings.Join(slices.Insert(lines, end, added...), ""), nil
}
