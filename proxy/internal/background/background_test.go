package background

import (
	"runtime"
	"testing"
	"testing/synctest"
	"weak"
)

func TestSpareGoroutineKeepsNothingOfItsLastWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGroup()
		defer g.Close()
		held := func() weak.Pointer[[20 << 20]byte] {
			body := new([20 << 20]byte)
			g.Go(func() { body[0]++ })
			return weak.Make(body)
		}()
		synctest.Wait()
		runtime.GC()
		runtime.GC()
		if held.Value() != nil {
			t.Error("the body of finished work is still reachable")
		}
	})
}
