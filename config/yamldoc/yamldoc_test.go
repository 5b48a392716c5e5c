package yamldoc

import "testing"

// The tests of inject hold many more layouts to what kubectl's own decoder makes of them.
func TestEdits(t *testing.T) {
	for name, c := range map[string]struct {
		text, want string
		edit       func(root Node)
	}{
		"an equal value":         {"a:   'x'  # kept\n", "a:   'x'  # kept\n", func(n Node) { n.Get("a").Set("x") }},
		"a comment":              {"a: 1 # kept\n", "a: 2 # kept\n", func(n Node) { n.Get("a").Set(2) }},
		"text that needs quotes": {"a: x\n", "a: \"no\"\n", func(n Node) { n.Get("a").Set("no") }},
		"the mappings above":     {"a:\n", "a:\n  b:\n    c: 1\n", func(n Node) { n.Get("a", "b", "c").Set(1) }},
		"one use of an anchor":   {"a: &x {k: 1}\nb: *x\n", "a: {k: 1}\nb: {k: 2}\n", func(n Node) { n.Get("b", "k").Set(2) }},
		"a merged key":           {"{k: 1, <<: {k: 2}}\n", "{k: 1, <<: {k: 3}}\n", func(n Node) { n.Get("k").Set(3) }},
		"a List with no items":   {"items: []\n", "items: []\na: 1\n", func(n Node) { n.Get("a").Set(1) }},
		"JSON":                   {`{"b": 0.5}`, "{\n  \"b\": 0.5,\n  \"a\": \"1\"\n}\n", func(n Node) { n.Get("a").Set("1") }},
		"a removal":              {"a: 1\nb: [x, z]\n", "b: [z]\n", func(n Node) { n.Get("a").Remove(); n.Get("b", "0").Remove(); n.Get("c").Remove() }},
		"two ways to one new place": {"a: 1\n", "a: 1\nb:\n- 1\n- 2\n", func(n Node) {
			first, second := n.Get("b"), n.Get("b")
			first.Add(1)
			second.Add(2)
		}},
	} {
		file, err := Parse(c.text)
		if err != nil {
			t.Fatal(err)
		}
		c.edit(file.Root())
		for range 2 {
			if got, err := file.Text(); err != nil || got != c.want {
				t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
			}
		}
	}
}
