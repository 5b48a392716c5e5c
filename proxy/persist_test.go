package proxy

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestRestoredAllowIsStaleOnlyAndKeepsItsBound(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.stateDir = filepath.Join(r.TempDir(), "state")
		r.start("cache: {allowTTL: 1m, staleFor: 1m}")
		r.expect("ann", OutcomeAllowed)
		r.hook.set(broken())
		r.start("cache: {allowTTL: 10m, staleFor: 1h}")
		r.expect("ann", OutcomeStaleAllow)
		pass(2 * time.Minute)
		r.expect("ann", OutcomeUpstreamError)
	})
}

func TestStateIsSavedOnATimerOnlyIfChanged(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.stateDir = filepath.Join(r.TempDir(), "state")
		file := filepath.Join(r.stateDir, "allows")
		r.start()
		r.expect("ann", OutcomeAllowed)
		pass(30 * time.Second)
		saved := r.readFile(file)
		if !bytes.Contains(saved, []byte("ANN")) {
			r.Errorf("the allow is not in %s", saved)
		}
		r.expect("ann", OutcomeCachedAllow)
		if pass(time.Minute); !bytes.Equal(r.readFile(file), saved) {
			r.Error("the file was rewritten with nothing changed")
		}
	})
}

// Each fake clock starts at the same moment, so the second one has been set back.
func TestUnusableStateFileMeansAColdStart(t *testing.T) {
	for name, spoil := range map[string]func(*rig, string){
		"the clock was set back": func(*rig, string) {},
		"the file was cut short": func(r *rig, file string) {
			pass(expired + time.Second)
			if err := os.Truncate(file, 200); err != nil {
				r.Fatal(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "state")
			onFakeTime(t, func(r *rig) {
				r.stateDir = dir
				r.start()
				r.signIn("ann")
			})
			onFakeTime(t, func(r *rig) {
				r.stateDir = dir
				spoil(r, filepath.Join(dir, "allows"))
				r.start()
				r.expectStanding("ann", false)
				if r.logged("starting cold") != 1 {
					r.Error("the cold start was not logged")
				}
			})
		})
	}
}
