package background

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestCloseEndsTheWorkAndWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, ended := NewGroup(), false
		g.Go(func() {
			<-g.Context().Done()
			time.Sleep(time.Second)
			ended = true
		})
		g.Close()
		if !ended {
			t.Error("Close returned before the work had ended")
		}
	})
}
