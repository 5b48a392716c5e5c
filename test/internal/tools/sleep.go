package tools

import (
	"context"
	"time"
)

// SleepUntil reports whether t came before ctx ended.
func SleepUntil(ctx context.Context, t time.Time) bool {
	select {
	case <-time.After(time.Until(t)):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
