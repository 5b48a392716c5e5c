package blackbox

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/breakwater/breakwater/test/internal/harness"
)

func TestSaveThatFailsPartWayLeavesTheEarlierFileWhole(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	options := stateful(t, hook, "cache: {allowTTL: 1h}")
	p := harness.Start(t, options)
	want(t, p.Token("good-alice"), "allowed")
	check(t, p.Stop())

	p = harness.Start(t, options)
	awaitMetric(t, p, 1, "breakwater_state_saves_total") // the save at the start
	earlier, err := os.ReadFile(stateFile(options))
	check(t, err)
	// As on a full disk, a write takes the bytes that fit and then fails.
	room := uint64(len(earlier) / 2)
	check(t, unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: room, Max: room}, nil))
	want(t, p.Token("good-bob"), "allowed")
	if !harness.Poll(2*harness.Patience, func() bool { return p.Metric("breakwater_state_saves_total", "result=failure") > 0 }) {
		t.Fatal("no save failed")
	}
	awaitLog(t, p, `"warn"`, "state", "file too large")
	want(t, p.Token("good-bob"), "cached_allow")
	want(t, p.Token("good-carol"), "allowed")
	check(t, p.Stop())

	after, err := os.ReadFile(stateFile(options))
	check(t, err)
	equal(t, "the file is unchanged", bytes.Equal(after, earlier), true)
	left, err := os.ReadDir(filepath.Dir(stateFile(options)))
	check(t, err)
	equal(t, "files in the folder", len(left), 1)
	equal(t, "still in", standing(hook, harness.Start(t, options), "good-alice"), true)
}
