package setup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func refresh(t *testing.T, dir string, force bool) error {
	t.Helper()
	folder, err := Open(dir)
	must(t, err)
	_, err = folder.Refresh(force)
	return err
}

func TestAnOriginalIsFollowedOnlyWhereItExposesNothingElse(t *testing.T) {
	for _, besideAKey := range []bool{false, true} {
		o := options(t, strings.Replace(kubeconfig, "token: hook-secret", "tokenFile: shared/token", 1))
		shared := filepath.Dir(o.Kubeconfig) + "/shared"
		must(t, os.Mkdir(shared, 0o755))
		must(t, os.WriteFile(shared+"/token", []byte("hook-secret"), 0o644))
		for path, mode := range map[string]os.FileMode{filepath.Dir(shared): 0o755, shared: 0o755, shared + "/token": 0o644} {
			must(t, os.Chmod(path, mode))
		}
		if besideAKey {
			must(t, os.WriteFile(shared+"/ca.key", nil, 0o600))
		}
		mustApply(t, o)
		named, mounted := strings.Contains(read(t, o.Dir+"/proxy/upstream.kubeconfig"), shared), strings.Contains(read(t, o.Dir+"/breakwater-pod.yaml"), shared)
		if named == besideAKey || mounted == besideAKey {
			t.Errorf("beside a key: %t; followed: %t; mounted: %t", besideAKey, named, mounted)
		}

		// The pod that is running has the first run's mounts.
		must(t, os.RemoveAll(shared+"/ca.key"))
		o.Force = true
		mustApply(t, o)
		if strings.Contains(read(t, o.Dir+"/proxy/upstream.kubeconfig"), shared) != mounted {
			t.Errorf("--force changed whether the original is followed, from %t", mounted)
		}
	}
}

func TestRefreshMendsACopyButKeepsAnEdit(t *testing.T) {
	o := options(t, kubeconfig)
	mustApply(t, o)
	own := o.Dir + "/proxy/upstream.kubeconfig"
	write := func(path, text string) { must(t, os.WriteFile(path, []byte(text), 0o600)) }
	renewed := func(token string) string { return strings.Replace(kubeconfig, "hook-secret", token, 1) }
	expect := func(err error, wantErr, inCopy string) {
		t.Helper()
		if got := read(t, own); (err == nil) != (wantErr == "") || err != nil && !strings.Contains(err.Error(), wantErr) || !strings.Contains(got, inCopy) || strings.Contains(got, "unrelated") {
			t.Fatalf("got %v, want %q, and %q in:\n%s", err, wantErr, inCopy, got)
		}
	}

	write(o.Kubeconfig, renewed("second"))
	write(own, renewed("second"))
	expect(refresh(t, o.Dir, false), "", "second")

	write(own, read(t, own)+"# mine\n")
	expect(refresh(t, o.Dir, false), "", "# mine")
	write(o.Kubeconfig, renewed("third"))
	expect(refresh(t, o.Dir, false), "edited by hand", "# mine")
	expect(refresh(t, o.Dir, true), "", "third")

	write(o.Kubeconfig, "")
	expect(refresh(t, o.Dir, false), "leads to no cluster", "third")
	write(o.Kubeconfig, read(t, o.Dir+"/apiserver/webhook.kubeconfig"))
	expect(refresh(t, o.Dir, false), "where Breakwater itself would listen", "third")

	// The folder of a release that kept no record.
	write(o.Kubeconfig, renewed("fourth"))
	must(t, os.Remove(o.Dir+"/"+recordFile))
	expect(refresh(t, o.Dir, false), "no record", "third")
	folder, err := Open(o.Dir)
	must(t, err)
	must(t, folder.SetSource("", o.Kubeconfig))
	_, err = folder.Refresh(false)
	expect(err, "", "fourth")
	write(o.Kubeconfig, renewed("fifth"))
	expect(refresh(t, o.Dir, false), "", "fifth")
}
