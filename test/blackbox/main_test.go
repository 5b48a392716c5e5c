// Package blackbox tests the breakwater binary from the outside, over sockets,
// with the webhook clients that kube-apiserver uses.
//
// The webhook holds a call at a gate rather than for a time, and a test waits
// for a count rather than sleeping, so that a busy machine only slows it down.
package blackbox

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/breakwater/breakwater/test/internal/harness"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more run at once than there are cores, unless
	// the command line, which is parsed later, says otherwise.
	err := flag.Set("test.parallel", "12")
	if err == nil {
		_, err = harness.Binary()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	klog.SetLogger(logr.Discard())
	m.Run()
}
