package server

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy"
)

func configText(url, settings string) string {
	return fmt.Sprintf("apiVersion: breakwater/v1\nwebhooks: [{upstream: {url: %q}, %s}]\n", url, settings)
}

// watching is a server's reload loop on fake time, over real files.
type watching struct {
	*testing.T
	*server
	dir, url string
	hangUp   chan os.Signal
}

// onFakeTime lays the config out as a ConfigMap volume does, with a cap of one.
func onFakeTime(t *testing.T, test func(*watching)) {
	t.Helper()
	url := silentWebhook(t)
	synctest.Test(t, func(t *testing.T) {
		w := &watching{T: t, dir: t.TempDir(), url: url, hangUp: make(chan os.Signal)}
		w.write("v1/config", w.withCap(1))
		w.must(errors.Join(os.Symlink("v1", w.path("data")), os.Symlink("data/config", w.path("config"))))
		w.server = quietServer(Options{
			Load:   func() (*config.Config, error) { return config.Load(w.path("config")) },
			Reload: w.hangUp,
		})
		first, err := w.load()
		w.must(err)
		w.publish(first)
		w.proxy = proxy.New(first.plan, "", w.log)
		defer w.proxy.Close()
		go w.watch(t.Context())
		test(w)
	})
}

func (w *watching) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *watching) path(name string) string { return filepath.Join(w.dir, name) }

func (w *watching) write(name, text string) {
	w.Helper()
	w.must(errors.Join(os.MkdirAll(filepath.Dir(w.path(name)), 0o700), os.WriteFile(w.path(name), []byte(text), 0o600)))
}

func (w *watching) withCap(n int) string {
	return configText(w.url, fmt.Sprintf("limits: {maxConcurrent: %d}", n))
}

// tally is the cap being served, and the count of reloads.
type tally struct{ cap, successes, failures uint64 }

func (w *watching) expect(after time.Duration, want tally) {
	w.Helper()
	time.Sleep(after)
	synctest.Wait()
	got := tally{uint64(w.proxy.Status()[0].Slots.Limit), w.reloads.successes.Load(), w.reloads.failures.Load()}
	if got != want {
		w.Fatalf("got %+v, want %+v; last reload %+v", got, want, *w.reloads.last.Load())
	}
}

func TestEachWayOfChangingAFileReloadsOnce(t *testing.T) {
	for name, change := range map[string]func(*watching){
		"a write": func(w *watching) { w.write("config", w.withCap(2)) },
		"a write, then a change of its time": func(w *watching) {
			w.write("config", w.withCap(2))
			w.must(os.Chtimes(w.path("config"), time.Time{}, time.Now()))
		},
		"a rename": func(w *watching) {
			w.write("new", w.withCap(2))
			w.must(os.Rename(w.path("new"), w.path("config")))
		},
		"a symlink swap": func(w *watching) {
			w.write("v2/config", w.withCap(2))
			w.must(errors.Join(os.Symlink("v2", w.path("next")), os.Rename(w.path("next"), w.path("data")), os.RemoveAll(w.path("v1"))))
		},
		"a write and a signal": func(w *watching) {
			w.write("config", w.withCap(2))
			w.hangUp <- syscall.SIGHUP
			w.expect(0, tally{2, 1, 0})
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(w *watching) {
				w.write("config", w.withCap(1)) // the same contents are no change
				w.expect(3*time.Second, tally{1, 0, 0})
				change(w)
				w.expect(2*pollEvery, tally{2, 1, 0})
				w.expect(10*time.Second, tally{2, 1, 0})
			})
		})
	}
}

func TestFileBeingWrittenIsLeftAlone(t *testing.T) {
	onFakeTime(t, func(w *watching) {
		whole := w.withCap(2)
		for end := 10; end < len(whole)-2; end += 10 {
			w.write("config", whole[:end])
			w.expect(pollEvery, tally{1, 0, 0})
		}
		w.write("config", whole)
		w.expect(2*pollEvery, tally{2, 1, 0})
	})
}

func TestFailedReloadKeepsTheLastGoodConfig(t *testing.T) {
	for cause, spoil := range map[string]func(*watching){
		"maxConcurent": func(w *watching) { w.write("config", configText(w.url, "limits: {maxConcurent: 2}")) },
		"config":       func(w *watching) { w.must(os.Remove(w.path("config"))) },
	} {
		t.Run(cause, func(t *testing.T) {
			onFakeTime(t, func(w *watching) {
				spoil(w)
				w.expect(3*retryEvery, tally{1, 0, 1})
				if last := w.reloadStatus(true); last.OK || !strings.Contains(last.Error, cause) {
					w.Errorf("the status is %+v", last)
				}
				w.write("config", w.withCap(1))
				if w.expect(2*pollEvery, tally{1, 1, 1}); w.reloads.last.Load().err != nil {
					w.Error("putting the old file back did not clear the failure")
				}
			})
		})
	}
}

func TestFilesThatTheConfigNamesAreWatchedToo(t *testing.T) {
	onFakeTime(t, func(w *watching) {
		w.write("config", "apiVersion: breakwater/v1\nwebhooks: [{upstream: {kubeconfig: kubeconfig}, limits: {maxConcurrent: 2}}]\n")
		w.expect(2*pollEvery, tally{1, 0, 1})
		for n, path := range []string{"/a", "/b"} {
			w.write("kubeconfig", "apiVersion: v1\nkind: Config\ncurrent-context: c\ncontexts: [{name: c, context: {cluster: k}}]\n"+
				"clusters: [{name: k, cluster: {server: '"+w.url+path+"'}}]\n")
			w.expect(2*pollEvery, tally{2, uint64(n + 1), 1})
		}
	})
}

func TestWriteDuringALoadIsNotMissed(t *testing.T) {
	onFakeTime(t, func(w *watching) {
		load := w.Load
		w.Load = func() (*config.Config, error) {
			defer w.write("config", w.withCap(2))
			return load()
		}
		w.hangUp <- syscall.SIGHUP
		w.expect(0, tally{1, 1, 0})
		w.expect(2*pollEvery, tally{2, 2, 0})
	})
}

func TestValidFirstPartOfAFileIsNotApplied(t *testing.T) {
	const rest = "log: {level: warn}\n"
	t.Run("its writer has it open", func(t *testing.T) {
		onFakeTime(t, func(w *watching) {
			file, err := os.OpenFile(w.path("config"), os.O_WRONLY|os.O_TRUNC, 0)
			w.must(err)
			_, err = file.WriteString(w.withCap(2))
			w.must(err)
			w.expect(30*time.Second, tally{1, 0, 0})
			_, err = file.WriteString(rest)
			w.must(errors.Join(err, file.Close()))
			w.expect(2*pollEvery, tally{2, 1, 0})
		})
	})
	t.Run("it is written in pieces", func(t *testing.T) {
		onFakeTime(t, func(w *watching) {
			w.write("config", w.withCap(2)+rest)
			w.expect(2*pollEvery, tally{2, 1, 0})
			w.write("config", w.withCap(3))
			w.expect(4*time.Second, tally{2, 1, 0})
			w.write("config", w.withCap(3)+rest)
			w.expect(2*pollEvery, tally{3, 2, 0})
			w.write("config", w.withCap(4))
			w.expect(settleShorter+pollEvery, tally{4, 3, 0})
		})
	})
}

func TestKeyThatNeedsARestartHoldsNothingElseUp(t *testing.T) {
	onFakeTime(t, func(w *watching) {
		w.write("config", w.withCap(2)+"admin: {address: '127.0.0.1:1'}\n")
		w.expect(3*retryEvery, tally{2, 1, 0})
		if page := w.status(false); page.Reload.OK || !slices.Equal(page.Config.AwaitRestart, []config.Key{"admin.address"}) {
			w.Errorf("the status is %+v and %+v", page.Reload, page.Config)
		}
		w.write("config", w.withCap(2)+"\n")
		w.expect(2*pollEvery, tally{2, 2, 0})
		written, err := w.Load()
		w.must(err)
		if page := w.status(false); !page.Reload.OK || page.Config.AwaitRestart != nil || page.Config.Fingerprint != written.Fingerprint() {
			w.Errorf("once it is changed back, the status is %+v and %+v", page.Reload, page.Config)
		}
	})
}

func TestOpenStatusQuotesNoFile(t *testing.T) {
	for _, settings := range []string{"refuse: [{user: s3cr3t, prefix: s3cr3t}], deadline: s3cr3t", "refuse: [s3cr3t]", "s3cr3t: 1", "canary: {tokenFile: s3cr3t}"} {
		onFakeTime(t, func(w *watching) {
			w.write("config", configText(w.url, settings))
			w.expect(2*pollEvery, tally{1, 0, 1})
			if open := w.status(false).Reload.Error; open == "" || strings.Contains(open, "s3cr3t") {
				w.Errorf("%s: the error is %q", settings, open)
			}
		})
	}
}
