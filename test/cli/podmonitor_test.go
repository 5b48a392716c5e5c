package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestPodMonitorFindsTheSidecarsAdminPort(t *testing.T) {
	t.Parallel()
	monitor, err := os.ReadFile("../../deploy/monitoring/podmonitor.yaml")
	if err != nil {
		t.Fatal(err)
	}
	port := regexp.MustCompile(`- port: (\S+)`).FindSubmatch(monitor)
	if port == nil || !strings.Contains(string(monitor), "\n  selector: {}\n") {
		t.Fatalf("it must select every pod, and name a port:\n%s", monitor)
	}
	injected := run(t, gateManifests, strings.Fields("inject --service=gate --image=b --tls-secret=s")...)
	expect(t, injected, 0, "name: "+string(port[1])+", containerPort: 9441", ":9441")
}
