package audit

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
)

func request(outcome event.Outcome, user string, rule config.RefuseRule) *event.Request {
	return &event.Request{
		Review: review.Review{Kind: review.TokenReview, Token: review.NewToken("abc")}, Outcome: outcome,
		User: user, Rule: rule, Cause: event.Deadline, Age: 90 * time.Second, Origin: cache.FromPeer,
	}
}

func stale(user string) *event.Request { return request(event.StaleAllow, user, config.RefuseRule{}) }

// onDisk runs a test with a trail that writes to a real file.
func onDisk(t *testing.T, test func(t *testing.T, trail *Trail, file string)) {
	file := filepath.Join(t.TempDir(), "audit.log")
	synctest.Test(t, func(t *testing.T) {
		trail := Start(zap.NewNop())
		defer trail.Close()
		trail.Configure(file)
		test(t, trail, file)
	})
}

func read(t *testing.T, file string) string {
	t.Helper()
	synctest.Wait()
	data, err := os.ReadFile(file)
	must(t, err)
	return string(data)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectUsers(t *testing.T, file, want string) {
	t.Helper()
	var users []string
	for text := range strings.Lines(read(t, file)) {
		var l line
		must(t, json.Unmarshal([]byte(text), &l))
		users = append(users, l.User)
	}
	if got := strings.Join(users, " "); got != want {
		t.Errorf("%s names %q, want %q", filepath.Base(file), got, want)
	}
}

func TestFormat(t *testing.T) {
	onDisk(t, func(t *testing.T, trail *Trail, file string) {
		trail.Request("auth", stale("bearer of abc"))
		trail.Request("auth", request(event.Allowed, "ann", config.RefuseRule{}))
		trail.Request("auth", request(event.Refused, "", config.RefuseRule{Prefix: "a"}))
		trail.Request("auth", request(event.Refused, "", config.RefuseRule{User: "bob"}))
		trail.Request("auth", request(event.Refused, "", config.RefuseRule{TokenSHA256: "ba78"}))
		trail.Revocation("auth", event.Revocation{Kind: review.TokenReview, User: "cy", Origin: cache.FromDisk})
		trail.Purge(event.Purge{Token: review.NewToken("abc"), Allows: 1})
		trail.Purge(event.Purge{All: true, Peer: "cp2"})
		want := `"stale_allow","webhook":"auth","kind":"TokenReview","user":"bearer of [redacted]","ageSeconds":90,"cause":"deadline","origin":"peer"}
"refusal","webhook":"auth","kind":"TokenReview","user":"bob"}
"refusal","webhook":"auth","kind":"TokenReview","tokenSHA256":"ba78"}
"revocation","webhook":"auth","kind":"TokenReview","user":"cy","ageSeconds":0,"origin":"disk"}
"purge","tokenSHA256":"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad","allows":1,"denials":0}
"purge","all":true,"byPeer":true,"peer":"cp2","allows":0,"denials":0}
`
		if got := strings.ReplaceAll(read(t, file), `{"time":"2000-01-01T00:00:00Z","event":`, ""); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
		if info, _ := os.Stat(file); info.Mode().Perm() != 0o600 {
			t.Errorf("the file's mode is %v", info.Mode())
		}
	})
}

func TestANameStaysText(t *testing.T) {
	onDisk(t, func(t *testing.T, trail *Trail, file string) {
		name := "x\"}\n{\x1b[2J\u009b\u202e\x7f\U000e0001é"
		trail.Request("auth", stale(name))
		expectUsers(t, file, name)
		if text := read(t, file); strings.ContainsAny(text, "\x1b\u009b\u202e\x7f\U000e0001") {
			t.Errorf("control characters in %q", text)
		}
	})
}

func TestRotationAndReload(t *testing.T) {
	onDisk(t, func(t *testing.T, trail *Trail, file string) {
		trail.Request("auth", stale("first"))
		synctest.Wait()
		must(t, os.Rename(file, file+".1"))
		trail.Request("auth", stale("renamed"))
		expectUsers(t, file+".1", "first")
		expectUsers(t, file, "renamed")

		must(t, os.Truncate(file, 0))
		trail.Request("auth", stale("truncated"))
		trail.Configure(file + ".new")
		trail.Request("auth", stale("moved"))
		trail.Configure("")
		trail.Request("auth", stale("off"))
		expectUsers(t, file, "truncated")
		expectUsers(t, file+".new", "moved")
	})
}

func TestAMissingDirectoryShowsAtOnceAndHeals(t *testing.T) {
	onDisk(t, func(t *testing.T, trail *Trail, file string) {
		file = filepath.Join(file+".d", "audit.log")
		trail.Configure(file)
		synctest.Wait()
		if trail.Status().Error == "" || Check(file) == nil {
			t.Error("no problem is reported")
		}
		trail.Request("auth", stale("lost"))
		synctest.Wait()
		must(t, os.Mkdir(filepath.Dir(file), 0o700))
		must(t, Check(file))
		trail.Request("auth", stale("kept"))
		if text := read(t, file); !strings.Contains(text, `"kept"`) || !strings.Contains(text, `"event":"lines_lost","lines":1}`) {
			t.Errorf("the trail is %s", text)
		}
		if s := trail.Status(); s.Error != "" || s.Written != 1 || s.Lost != 1 {
			t.Errorf("status is %+v", s)
		}
	})
}

func TestAStuckDiskDelaysNothingAndAFloodCostsNoPurge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var disk bytes.Buffer
		unstuck := make(chan struct{})
		trail := start(zap.NewNop(), func(_ string, data []byte) (int, error) {
			<-unstuck
			return disk.Write(data)
		})
		trail.Configure("audit.log")
		synctest.Wait()
		began := time.Now()
		for range maxQueued {
			trail.Request("auth", stale("ann"))
		}
		trail.Purge(event.Purge{User: "bob"})
		trail.Close()
		if took := time.Since(began); took != closeTimeout {
			t.Errorf("recording and closing took %v", took)
		}
		close(unstuck)
		<-trail.done
		if s := trail.Status(); s.Lost != keptBack || s.Written != maxQueued-keptBack+1 || !strings.Contains(disk.String(), `"bob"`) {
			t.Errorf("status is %+v, or the purge is missing", s)
		}
	})
}

func TestALineCutShortByAFullDiskIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trail := start(zap.NewNop(), func(_ string, data []byte) (int, error) { return len(data) / 2, syscall.ENOSPC })
		trail.Configure("audit.log")
		trail.Request("auth", stale("ann"))
		trail.Close()
		if s := trail.Status(); s.Lost != 1 || s.Written != 0 || s.Error == "" {
			t.Errorf("status is %+v", s)
		}
	})
}

func TestAFullDiskLeavesNoPartOfALine(t *testing.T) {
	// The limit is the process's, so the file is sparse and larger than any other.
	const size, whole = 1 << 30, "{}\n"
	file := filepath.Join(t.TempDir(), "audit.log")
	must(t, os.WriteFile(file, nil, 0o600))
	must(t, os.Truncate(file, size))
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size + 10, Max: limit.Max}))
	var a appender
	defer func() { _, _ = a.write("", nil) }()
	_, err := a.write(file, []byte(whole+`{"event":"cut short"}`+"\n"))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if err == nil {
		t.Fatal("the write fitted")
	}
	_, err = a.write(file, []byte(whole))
	must(t, err)
	info, err := os.Stat(file)
	must(t, err)
	if got := int(info.Size() - size); got != len(whole+whole) {
		t.Errorf("%d bytes were added, want two whole lines", got)
	}
}
