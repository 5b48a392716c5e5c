package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/group"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// checkMixedPeers runs a release beside next, as in the middle of an upgrade. Allows,
// purges and denials must cross in both directions.
func checkMixedPeers(t *testing.T, old, next build) {
	t.Helper()
	g, err := group.New(2)
	check(t, err)
	t.Cleanup(g.Remove)
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	config := harness.Simple(hook.URL, "deadline: 25s", "cache: {allowTTL: 0s, denyTTL: 0s}")
	config.Webhooks[0].Upstream = "attempts: 1"
	var nodes []*harness.Proxy
	binaries := []string{old.binary, next.binary}
	for i, binary := range binaries {
		options := g.Options(i, config)
		options.Binary = binary
		nodes = append(nodes, harness.Start(t, options))
	}
	await := func(allows int) {
		t.Helper()
		for _, p := range nodes {
			p.Eventually(fmt.Sprint("both hold ", allows, " allows"), func() bool { return group.Allows(p.Process) == allows })
		}
	}
	for i, here := range nodes {
		there := nodes[1-i]
		hook.Set(fakehook.Healthy)
		for _, token := range []string{"good-purged", "good-denied"} {
			there.Token(fmt.Sprint(token, i))
		}
		await(2)
		user := fmt.Sprint("purged", i)
		if binaries[i] == next.binary {
			user = strings.ToUpper(user)
		}
		if said := run(t, here.Dir, binaries[i], "purge", "--config", here.ConfigFile, "--user", user); !strings.Contains(said, g.Addresses[1-i]+" confirmed") {
			t.Errorf("node %d said: %s", i, said)
		}
		hook.Set(fakehook.Broken)
		if purged, other := there.Token(fmt.Sprint("good-purged", i)), here.Token(fmt.Sprint("good-denied", i)); purged.Outcome != "upstream_error" || other.Outcome != "stale_allow" {
			t.Errorf("after a purge at node %d: %v, and %v", i, purged, other)
		}
		hook.Set(fakehook.Call.Deny)
		here.Token(fmt.Sprint("good-denied", i))
		await(0)
	}
	said, _ := try(t, nodes[1].Dir, next.binary, "status", "--config", nodes[1].ConfigFile, "-o", "json")
	if !strings.Contains(said, `"connected"`) || strings.Contains(said, "configDiffers") {
		t.Errorf("the release's config must show as unknown: %s", said)
	}
}
