package setup

import (
	"strings"
	"testing"
)

func TestRefreshMendsACopyButKeepsAnEdit(t *testing.T) {
	const own = "out/proxy/upstream.kubeconfig"
	n := earlierFolder(t, "no-record")
	renewed := func(token string) string { return strings.Replace(kubeconfig, "hook-secret", token, 1) }
	expect := func(err error, wantErr, inCopy string) {
		t.Helper()
		if got := n.read(own); (err == nil) != (wantErr == "") || err != nil && !strings.Contains(err.Error(), wantErr) || !strings.Contains(got, inCopy) || strings.Contains(got, "unrelated") {
			t.Fatalf("got %v, want %q, and %q in:\n%s", err, wantErr, inCopy, got)
		}
	}

	n.write("kubeconfig", renewed("first"))
	expect(n.refresh(false), "no record", "hook-secret")
	folder, err := Open(n.path("out"))
	must(t, err)
	must(t, folder.SetSource("", n.path("kubeconfig")))
	_, err = folder.Refresh(false)
	expect(err, "", "first")
	n.contains("out/breakwater-refresh.service", "init refresh")

	n.write("kubeconfig", renewed("second"))
	n.write(own, renewed("second"))
	expect(n.refresh(false), "", "second")

	n.write(own, n.read(own)+"# mine\n")
	expect(n.refresh(false), "", "# mine")
	n.write("kubeconfig", renewed("third"))
	expect(n.refresh(false), "edited by hand", "# mine")
	expect(n.refresh(true), "", "third")

	n.write("kubeconfig", "")
	expect(n.refresh(false), "is empty", "third")
	n.write("kubeconfig", n.read("out/apiserver/webhook.kubeconfig"))
	expect(n.refresh(false), "where Breakwater itself would listen", "third")
}

func TestRefreshFollowsTheFirstFormatOfRecord(t *testing.T) {
	n := earlierFolder(t, "with-record")
	n.edit("kubeconfig", "hook-secret", "renewed")
	must(t, n.refresh(false))
	n.contains("out/proxy/upstream.kubeconfig", "renewed")
	n.contains("out/proxy/audit.upstream.kubeconfig", "renewed")
}

func TestARefreshThatInitOvertakesLeavesItsRecordAlone(t *testing.T) {
	n := newNode(t, map[string]string{"canary": "first-canary"})
	n.apply(n.first())
	timer, err := Open(n.path("out"))
	must(t, err)
	o := n.bare()
	o.Canary = n.path("canary")
	n.apply(o)
	_, err = timer.Refresh(false)
	must(t, err)

	n.write("canary", "second-canary")
	must(t, n.refresh(false))
	n.contains("out/proxy/canary.token", "second-canary")
}
