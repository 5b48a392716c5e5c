package proxy

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/state"
)

// saveEvery is long because the disk is often etcd's too.
const saveEvery = 30 * time.Second

// keeper saves allows to the state folder, if there is one.
type keeper struct {
	dir             state.Dir
	saves, failures atomic.Uint64

	// mu covers taking a snapshot as well as writing it, or one taken before a
	// purge could be written after it.
	mu      sync.Mutex
	failing bool
}

func (p *Proxy) loadState() state.Snapshot {
	if p.keeper.dir != "" {
		saved, err := p.keeper.dir.Load(time.Now())
		if err == nil {
			return saved
		}
		if !errors.Is(err, fs.ErrNotExist) {
			p.log.Warn("the state file cannot be used; starting cold", zap.Error(err))
		}
	}
	return state.Snapshot{Secret: cache.NewSecret()}
}

func (h *webhook) restore(saved state.Webhook) {
	// A restart in an outage must not make a good canary look misconfigured.
	h.canary.passed = saved.Canary
	now := time.Now()
	if n := h.tokens.Restore(saved.Tokens, now) + h.access.Restore(saved.Access, now); n > 0 {
		h.log.Info("restored allows for stale use", zap.Int("allows", n))
	}
}

func (p *Proxy) keepSaving() {
	ticker := time.NewTicker(saveEvery)
	defer ticker.Stop()
	// The first save is at once, so that a folder that cannot be written shows now.
	saved, failed := p.changes(), p.save(false) != nil
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-ticker.C:
			if changes := p.changes(); failed || changes != saved {
				saved, failed = changes, p.save(false) != nil
			}
		}
	}
}

func (p *Proxy) changes() (n uint64) {
	for _, pol := range p.current() {
		n += pol.hook.tokens.Stats().Changes + pol.hook.access.Stats().Changes
	}
	return n
}

// save writes the state file. After a purge the old file must not outlive a
// failed write, so it is discarded; the error is then about that.
func (p *Proxy) save(purged bool) error {
	k := &p.keeper
	if k.dir == "" {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	err := k.dir.Save(p.snapshot(time.Now()))
	wasFailing := k.failing
	if k.failing = err != nil; err == nil {
		k.saves.Add(1)
		if wasFailing {
			p.log.Info("the state file is being saved again")
		}
		return nil
	}
	k.failures.Add(1)
	if !wasFailing {
		p.log.Warn("the state file cannot be saved; a restart may start cold", zap.Error(err))
	}
	if purged {
		if err = k.dir.Discard(); err != nil {
			err = fmt.Errorf("the state file could be neither rewritten nor removed: %w", err)
		}
	}
	return err
}

func (p *Proxy) snapshot(now time.Time) state.Snapshot {
	snap := state.Snapshot{Secret: p.hasher.Secret, Saved: now, Webhooks: map[string]state.Webhook{}}
	for _, pol := range p.current() {
		h := pol.hook
		hook := state.Webhook{Tokens: h.tokens.Export(now), Access: h.access.Export(now)}
		if h.canary.hasPassed(pol) {
			hook.Canary = pol.canaryID
		}
		snap.Webhooks[pol.Name] = hook
	}
	return snap
}
