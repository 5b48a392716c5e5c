package proxy

import (
	"bytes"
	"regexp"
	"slices"
	"testing"

	"github.com/breakwater/breakwater/proxy/internal/store/state"
)

// peerBug makes the instances behave as if they had a bug, from outside.
type peerBug struct {
	tamper  func() func(from, to string, message []byte) []byte
	stopped func(*master)
}

func rewritesMessages(pattern, with string) peerBug {
	re := regexp.MustCompile(pattern)
	return peerBug{tamper: func() func(_, _ string, message []byte) []byte {
		return func(_, _ string, message []byte) []byte { return re.ReplaceAll(message, []byte(with)) }
	}}
}

// replaysAllows records the first allows that pass, and slips them into every
// later piece that is empty.
func replaysAllows() func(from, to string, message []byte) []byte {
	recorded := map[string][]byte{}
	return func(from, to string, message []byte) []byte {
		head, piece, ok := bytes.Cut(message, []byte(`"piece":`))
		if old := recorded[from+to]; ok && old != nil && !bytes.Contains(piece, []byte(`"age"`)) {
			return bytes.Join([][]byte{head, bytes.Replace(piece, []byte(`"next":`), append(old, `,"next":`...), 1)}, []byte(`"piece":`))
		}
		if allows := regexp.MustCompile(`"allows":\[.*\],"next"`).Find(piece); allows != nil && recorded[from+to] == nil {
			recorded[from+to] = bytes.Clone(bytes.TrimSuffix(allows, []byte(`,"next"`)))
		}
		return message
	}
}

func TestModelOfThreeInstancesCatchesPlantedBugs(t *testing.T) {
	t.Parallel()
	const seeds = 200
	for name, planted := range map[string]struct {
		peerBug
		breaks []string
	}{
		"an allow is filed with another reply": {
			rewritesMessages(`"body":"[^"]*"`, `"body":"eyJzdGF0dXMiOnsiYXV0aGVudGljYXRlZCI6dHJ1ZX19"`), []string{peerPromiseRealAllow},
		},
		"a hop makes an allow young":   {rewritesMessages(`"age":\d+,"left":\d+`, `"age":0,"left":60000000000`), []string{peerPromiseBound}},
		"a recorded piece is believed": {peerBug{tamper: replaysAllows}, []string{peerPromiseBound, peerPromiseEnded}},
		"tombstones are skipped":       {rewritesMessages(`"tombstones":\[`, `"skipped":[`), []string{peerPromiseEnded}},
		"allows are skipped":           {rewritesMessages(`"allows":\[`, `"skipped":[`), []string{peerPromiseShared}},
		"a restart forgets tombstones": {
			peerBug{stopped: func(m *master) {
				m.save(slices.DeleteFunc(m.load(), func(r state.Record) bool { return r.Tombstone != nil }))
			}},
			[]string{peerPromiseEnded},
		},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(seeds) {
				if failed := runPeerModel(t, seed, planted.peerBug).failed; slices.Contains(planted.breaks, failed) {
					t.Logf("seed %d broke %q", seed, failed)
					return
				}
			}
			t.Errorf("none of %d seeds broke %q", seeds, planted.breaks)
		})
	}
}
