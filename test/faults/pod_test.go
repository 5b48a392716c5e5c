package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/breakwater/breakwater/test/internal/harness"
)

// pod is what the static pod's manifest allows the process.
type pod struct {
	limitMiB   float64
	goMemLimit string
}

func readPod(t *testing.T) pod {
	t.Helper()
	root, err := harness.Root()
	check(t, err)
	path := filepath.Join(root, "deploy", "static-pod", "pod.yaml")
	data, err := os.ReadFile(path)
	check(t, err)
	var manifest struct {
		Spec struct {
			Containers [1]struct {
				Env       []struct{ Name, Value string }
				Resources struct{ Limits struct{ Memory string } }
			}
		}
	}
	check(t, yaml.Unmarshal(data, &manifest))

	var p pod
	container := manifest.Spec.Containers[0]
	for _, env := range container.Env {
		if env.Name == "GOMEMLIMIT" {
			p.goMemLimit = env.Value
		}
	}
	if _, err := fmt.Sscanf(container.Resources.Limits.Memory, "%fMi", &p.limitMiB); err != nil || p.goMemLimit == "" {
		t.Fatalf("%s must give GOMEMLIMIT, and a memory limit in Mi", path)
	}
	return p
}

// peakMiB is the most that the process has had resident. Only Linux records
// that; elsewhere it is all that the Go runtime has ever mapped.
func peakMiB(t *testing.T, p *harness.Proxy) float64 {
	t.Helper()
	if runtime.GOOS != "linux" {
		return p.Metric("go_memstats_sys_bytes") / (1 << 20)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	check(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	check(t, err)
	return kibibytes / 1024
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
