package family

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakwater/breakwater/proxy/review"
)

const secret = "Zk3vQ8rT1mXw7LpB5nYc2HdJ9sGa4EuF"

func nameOf(text, issuer string, tokens int) Name {
	token := review.NewToken(text)
	name := NewName(Of(token, review.Claims{Issuer: issuer}), token)
	for i := range tokens {
		name.Saw(uint64(i))
		name.Saw(uint64(i))
	}
	return name
}

func TestFamilies(t *testing.T) {
	for token, want := range map[string]string{
		"k8s-aws-v1." + secret:                 "prefix k8s-aws-v1.",
		"sha256~" + secret:                     "prefix sha256~",
		"kubeconfig-u-abcde:" + secret:         "prefix kubeconfig-",
		"ghp_" + secret:                        "prefix ghp_",
		"user-17::" + secret:                   "prefix user-",
		"user-17." + secret:                    "prefix user-",
		"system:node:node-3::" + secret:        "prefix system:",
		"gAAAAABl-" + secret:                   "shape 32 to 63 characters",
		"e50e8400-e29b-41d4-a716-446655440000": "shape 32 to 63 hex digits",
		"averyveryverylongword-" + secret:      "shape 32 to 63 characters",
		"Password-1":                           "shape 8 to 15 characters",
		"x":                                    "shape 1 to 1 characters",
	} {
		name := nameOf(token, "", Many)
		if by, text, _ := name.Show(); string(by)+" "+text != want {
			t.Errorf("%s: got %s %s, want %s", token, by, text, want)
		}
	}
}

func TestAPrefixThatFewTokensShareIsNotShown(t *testing.T) {
	name := nameOf("hunter-"+secret, "", Many-1)
	if by, text, exact := name.Show(); by != ByShape || exact || strings.Contains(text, "hunter") {
		t.Errorf("shown as %s %q, exact %v", by, text, exact)
	}
	f := Of(review.NewToken("hunter-"+secret), review.Claims{})
	if printed := fmt.Sprintf("%v %+v %#v", f, f, f); strings.Contains(printed, "hunter") {
		t.Errorf("printed as %s", printed)
	}
}

func TestALongIssuerIsCutAndCannotBeQuoted(t *testing.T) {
	name := nameOf("a.b.c", strings.Repeat("i", 5000), 1)
	if by, text, exact := name.Show(); by != ByIssuer || len(text) != MaxIssuer || exact {
		t.Errorf("shown as %s, %d bytes, exact %v", by, len(text), exact)
	}
}

func numbered(prefix string, i int) review.Token {
	return review.NewToken(fmt.Sprint(prefix, i, "::", secret))
}

func record(tracker *Tracker, prefix string, from, to int, allowed bool) {
	for i := from; i < to; i++ {
		tracker.Record(numbered(prefix, i), review.Claims{}, allowed)
	}
}

func meet(tracker *Tracker, token review.Token, claims review.Claims) History {
	key := tracker.Key(Of(token, claims))
	tracker.Meet(key, token)
	return tracker.History(key)
}

func TestDoubtComesQuicklyAndLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker := NewTracker()
		expect := func(when, prefix string, want bool) {
			t.Helper()
			if got := tracker.History(tracker.Key(Of(numbered(prefix, -1), review.Claims{}))).Doubtful; got != want {
				t.Errorf("%s: %s doubtful is %v", when, prefix, got)
			}
		}
		for range 100 {
			record(tracker, "stranger-", 0, 1, false)
		}
		expect("one token, retried", "stranger-", false)
		record(tracker, "stranger-", 1, 3, false)
		expect("three tokens", "stranger-", true)
		expect("another family", "user-", false)
		record(tracker, "stranger-", 3, 4, true)
		record(tracker, "stranger-", 4, 100, false)
		expect("one in a hundred allowed", "stranger-", false)
		time.Sleep(memory / 2)
		record(tracker, "stranger-", 100, 101, false)
		time.Sleep(memory / 2)
		expect("none allowed lately", "stranger-", true)
		time.Sleep(memory)
		expect("after a quiet spell", "stranger-", false)

		for i := range minDenied {
			meet(tracker, numbered("stranger-", i), review.Claims{})
			meet(tracker, numbered("unheard-", i), review.Claims{})
		}
		expect("a family that has passed, with no verdict yet", "stranger-", false)
		expect("one that never has", "unheard-", true)
	})
}

func TestMadeUpIssuersPushOutOnlyEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker := NewTracker()
		record(tracker, "stranger-", 0, minDenied, false)
		for i := range 20 * maxDenied {
			tracker.Record(review.NewToken("a.b.c"), review.Claims{Issuer: fmt.Sprint("https://", i)}, false)
		}
		if n := tracker.denied.Len(); n > maxDenied {
			t.Errorf("%d families are held", n)
		}
		token := numbered("stranger-", 99)
		if !meet(tracker, token, review.Claims{}).Doubtful {
			t.Error("the doubted family was forgotten")
		}
		if n := testing.AllocsPerRun(100, func() { meet(tracker, token, review.Claims{Issuer: "https://new"}) }); n > 0 {
			t.Errorf("ranking a token allocates %v times", n)
		}
	})
}
