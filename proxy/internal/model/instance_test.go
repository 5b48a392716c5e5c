package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy"
)

// instance is one node, with its files.
type instance struct {
	name, address, dir string
	settings           settings
	edited             time.Time
	// process is nil while it is stopped.
	process *process
	cutOff  bool
	// disturbed is when its links to the peers last changed.
	disturbed time.Time
	hasState  bool
	// While the disk is full, kept is what the state file holds.
	diskFull bool
	kept     []byte
}

// process is one run of Breakwater.
type process struct {
	*instance
	proxy   *proxy.Proxy
	socket  *socket
	started time.Time
	gone    bool
	// forgetful means that it may leave no state file.
	forgetful bool

	ctx     context.Context
	cancel  context.CancelFunc
	callers sync.WaitGroup
}

func (in *instance) stateDir() string  { return filepath.Join(in.dir, "state") }
func (in *instance) stateFile() string { return filepath.Join(in.stateDir(), "allows") }

func (w *world) startInstances() {
	shared, ownLifetimes := w.drawSettings(), w.oneIn(2)
	for n := range pick(w, 1, 1, 2, 2, 3) {
		in := &instance{name: string(rune('A' + n)), address: fmt.Sprintf("127.0.0.%d:9442", n+1), dir: w.t.TempDir(), settings: shared, hasState: !w.oneIn(8)}
		if ownLifetimes {
			setLifetimes(w)(&in.settings)
		}
		w.must(os.WriteFile(filepath.Join(in.dir, "canary"), []byte(canaryToken), 0o600))
		w.instances = append(w.instances, in)
	}
	for _, in := range w.instances {
		w.pass(w.upTo(time.Second))
		w.start(in)
	}
}

func (w *world) plan(p *process) *proxy.Plan {
	text := fmt.Sprintf("webhooks: [%s]\n", p.settings)
	if len(w.instances) > 1 {
		var join []string
		for _, in := range w.instances {
			join = append(join, "'"+in.address+"'")
		}
		text += fmt.Sprintf("peers: {address: '%s', join: [%s], keyFile: keys}\n", p.address, strings.Join(join, ", "))
		w.must(os.WriteFile(filepath.Join(p.dir, "keys"), []byte(p.settings.keyFile()), 0o600))
	}
	cfg, err := config.Parse(filepath.Join(p.dir, "breakwater.yaml"), []byte(text+"audit: {file: audit.log}"))
	w.must(err)
	plan, err := proxy.PrepareSimulated(cfg, proxy.Simulation{Dial: w.dial(p), Listen: w.listen(p), Seed: w.chance(p.name).Uint64()})
	w.must(err)
	return plan
}

func (w *world) start(in *instance) {
	w.note("%s starts (state: %t) with %s", in.name, in.hasState, in.settings)
	p := &process{instance: in, started: time.Now(), forgetful: !in.hasState}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	w.disturb(in)
	in.process = p
	w.configured(in)
	plan, dir := w.plan(p), ""
	if in.hasState {
		dir = in.stateDir()
	}
	log := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.AddSync(logSearch{w}), zap.DebugLevel))
	w.enter(func() { p.proxy = proxy.New(plan, dir, log) })
}

func (w *world) reload(in *instance, change edit) {
	before := in.settings
	change(&in.settings)
	if in.settings == before {
		return
	}
	in.edited = time.Now()
	w.reconfigured(in, before)
	if p := in.process; p != nil {
		w.note("%s reloads with %s, at step %d of key rotation", in.name, in.settings, in.settings.rotation)
		w.configured(in)
		plan := w.plan(p)
		w.enter(func() { p.proxy.Apply(plan) })
	}
}

// stop has a crash leave the state file as it is at this instant.
func (w *world) stop(in *instance, crash bool) {
	p := in.process
	if p == nil {
		return
	}
	w.note("%s stops (crash: %t)", in.name, crash)
	w.disturb(in)
	w.stopped(p, crash)
	in.process, p.gone = nil, true
	before := in.readState()
	w.searchPages(p)
	w.enter(func() {
		p.cancel()
		p.callers.Wait()
		p.proxy.Close()
	})
	if crash {
		w.writeState(in, before)
	}
	w.freeDisk(in)
	trail, err := os.ReadFile(filepath.Join(in.dir, "audit.log"))
	w.must(err)
	w.holdsNoToken("the audit trail", trail)
	w.holdsNoToken("the state file", in.readState())
}

func (w *world) searchPages(p *process) {
	var (
		pages []byte
		err   error
	)
	w.enter(func() {
		registry := prometheus.NewRegistry()
		registry.MustRegister(p.proxy.Collector())
		families, unread := registry.Gather()
		var labels []string
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				for _, label := range metric.GetLabel() {
					labels = append(labels, label.GetValue())
				}
			}
		}
		pages, err = json.Marshal([]any{labels, p.proxy.Status(), p.proxy.Peers(), p.proxy.State()})
		err = errors.Join(unread, err)
	})
	w.must(err)
	w.holdsNoToken("the status page or the metrics", pages)
}

// fillDisk puts an empty folder in the state file's place. Like a file on a full disk, that
// can be removed, but neither added to nor replaced.
func (w *world) fillDisk(in *instance) {
	if in.process != nil && !in.diskFull && in.readState() != nil {
		w.note("%s's disk is full", in.name)
		in.diskFull, in.kept, in.process.forgetful = true, in.readState(), true
		w.must(errors.Join(os.Remove(in.stateFile()), os.Mkdir(in.stateFile(), 0o700)))
	}
}

func (w *world) freeDisk(in *instance) {
	if in.diskFull {
		w.note("%s's disk has room", in.name)
		w.writeState(in, in.readState())
		in.diskFull = false
	}
}

// readState returns nil if there is no state file.
func (in *instance) readState() []byte {
	data, err := os.ReadFile(in.stateFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return in.kept
	}
	return data
}

func (w *world) writeState(in *instance, data []byte) {
	w.must(os.RemoveAll(in.stateFile()))
	if data != nil {
		w.must(os.WriteFile(in.stateFile(), data, 0o600))
	}
}

type logSearch struct{ w *world }

func (l logSearch) Write(line []byte) (int, error) {
	l.w.locked(func() { l.w.holdsNoToken("the log", line) })
	return len(line), nil
}
