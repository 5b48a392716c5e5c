package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/breakwater/breakwater/config/yamldoc"
)

const (
	smallestConfig = "webhooks: [{upstream: {url: URL}}]"
	noBreakSpace   = "\u00a0"
)

// document returns the mapping at the top of the file, with its aliases written out,
// or nil once it has reported why there is none.
func (d *decoder) document(data []byte) *yaml.Node {
	var root *yaml.Node
	stream := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var doc yaml.Node
		err := stream.Decode(&doc)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			d.reportSyntax(data, err)
			return nil
		}
		// A stray "---" at either end makes an empty document.
		if len(doc.Content) == 0 || isNull(doc.Content[0]) {
			continue
		}
		if root != nil {
			d.reportAt(positionOf(doc.Content[0]), "", "a second YAML document starts here; keep one, with every webhook in its webhooks list")
			break
		}
		root = doc.Content[0]
	}
	if root == nil {
		d.reportAt(position{1, 1}, "", "the file has no settings; the least it needs is %s", smallestConfig)
		return nil
	}
	var aliases yamldoc.Aliases
	err := aliases.Expand(root)
	switch top := (yamldoc.Node{Node: root}); {
	case err != nil:
		d.reportAt(positionOf(aliases.Last), "", "the file cannot be read: %v", err)
	case root.Kind != yaml.MappingNode:
		d.reportAt(positionOf(root), "", "the file holds %s, not keys and values; the least it needs is %s", describe(root), smallestConfig)
	case top.Get("clusters").Exists():
		d.reportAt(positionOf(root), "", "this is a kubeconfig, not a Breakwater config; name it in upstream.kubeconfig, or pass it to serve --upstream-kubeconfig")
	case top.Get("kind").Exists() && top.Get("metadata").Exists():
		d.reportAt(positionOf(root), "", "this is a Kubernetes manifest, not a Breakwater config; pass the file that holds the webhooks list")
	default:
		return root
	}
	return nil
}

func (d *decoder) reportSyntax(data []byte, err error) {
	loadErr, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		d.reportAt(position{}, "", "not valid YAML: %v", err)
		return
	}
	at := position{loadErr.Mark.Line, loadErr.Mark.Column}
	if loadErr.Stage == yaml.ReaderStage {
		if at.line == 0 {
			at = positionAt(data, loadErr.Mark.Index)
		}
		d.reportAt(at, "", "not readable as text: %s; save the file as UTF-8", loadErr.Message)
		return
	}
	lines := strings.Split(string(data), "\n")
	line := lines[min(max(at.line, 1), len(lines))-1]
	remedy := "check the indentation, quotes and brackets here and on the lines above"
	switch from := loadErr.ContextMark.Line; {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		remedy = "indent with spaces, not tabs"
	case strings.HasPrefix(line, "```"):
		remedy = "remove the Markdown fence that was pasted with it"
	case slices.ContainsFunc(lines, func(l string) bool { return strings.HasPrefix(strings.TrimSpace(l), "//") }):
		remedy = "start a comment with #, not //"
	case strings.HasPrefix(loadErr.Message, "unknown anchor"):
		remedy = "define it with & further up, or quote a value that starts with *"
	case bytes.Contains(data, []byte(noBreakSpace)):
		remedy = fmt.Sprintf("line %d has a no-break space, as text copied from a web page may; type a plain one",
			positionAt(data, bytes.Index(data, []byte(noBreakSpace))).line)
	case from > 0 && from < at.line && !strings.Contains(loadErr.ContextMsg, "block"):
		// What was left open is found wanting only further down.
		at = position{from, loadErr.ContextMark.Column}
		remedy = "look for a missing colon, quote or bracket from here on"
	}
	d.reportAt(at, "", "not valid YAML: %s; %s", loadErr.Message, remedy)
}

func positionAt(data []byte, offset int) position {
	before := data[:min(max(offset, 0), len(data))]
	return position{bytes.Count(before, []byte("\n")) + 1, len(before) - bytes.LastIndexByte(before, '\n')}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "keys and values"
	case yaml.SequenceNode:
		return "a list"
	default:
		return "a single value"
	}
}
