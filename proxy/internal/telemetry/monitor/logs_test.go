package monitor

import (
	"slices"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/breakwater/breakwater/breaker"
)

func TestAReplicaThatFlapsIsLoggedOnceEachWay(t *testing.T) {
	core, lines := observer.New(zap.DebugLevel)
	var replicas replicaLog
	for _, state := range []breaker.ReplicaState{
		breaker.InService, breaker.LeftOut, breaker.LeftOut, breaker.EasingIn, breaker.LeftOut, breaker.EasingIn, breaker.InService, breaker.InService,
	} {
		replicas.update(zap.New(core), []breaker.ReplicaSnapshot{{Address: "healthy:1"}, {Address: "sick:1", State: state}})
	}
	var got []string
	for _, line := range lines.All() {
		got = append(got, line.Message+" "+line.Context[0].String)
	}
	if want := []string{"replica left out sick:1", "replica back in service sick:1"}; !slices.Equal(got, want) {
		t.Errorf("logged %q, want %q", got, want)
	}
}
