package soak

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/breakwater/breakwater/test/internal/harness"
)

// playRound goes through every fault under load. In the middle of each phase an
// operator does something; which thing shifts by round, so each meets every fault.
func (r *rig) playRound(ctx context.Context, load *load, round int, phase time.Duration) error {
	ctx, stop := context.WithCancel(ctx)
	var loading sync.WaitGroup
	defer loading.Wait()
	defer stop()
	loading.Go(func() { load.run(ctx) })

	actions := []func(turn int) error{
		r.retune, r.purgeOne, r.breakConfig, r.restartPeer, r.rotateCertificate, r.purgeAll, r.rotateAudit, r.dropConnections,
	}
	for i, script := range faults() {
		ends := time.Now().Add(phase)
		r.setAll(script)
		// One replica is a phase ahead: sick among healthy ones, and the reverse.
		r.replicas[2].Set(faults()[(i+1)%len(faults())])
		if err := sleep(ctx, phase/2); err != nil {
			return err
		}
		step := round*len(faults()) + i
		if err := actions[step%len(actions)](step / len(actions)); err != nil {
			return err
		}
		if err := r.inspect(); err != nil {
			return err
		}
		if err := sleep(ctx, time.Until(ends)); err != nil {
			return err
		}
	}
	r.setAll(healthy)
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func (r *rig) retune(turn int) error {
	return r.reload(harness.Files{harness.ConfigName: []byte(r.config(turn+1, r.addresses[0]))}, "success")
}

func (r *rig) rotateCertificate(int) error { return r.reload(r.newCertificate(), "success") }

func (r *rig) breakConfig(turn int) error {
	if err := r.reload(harness.Files{harness.ConfigName: []byte("webhooks: [")}, "failure"); err != nil {
		return err
	}
	return r.retune(turn + 1)
}

func (r *rig) reload(files harness.Files, result string) error {
	count := func() float64 {
		metrics, _ := r.proxy.ReadMetrics() // A failed scrape counts none, and the wait reports that.
		return metrics.Sum("breakwater_reloads_total", "result="+result)
	}
	before := count()
	if err := files.Write(r.proxy.Dir); err != nil {
		return err
	}
	if err := r.proxy.Signal(syscall.SIGHUP); err != nil {
		return err
	}
	if !harness.Poll(harness.Patience, func() bool { return count() > before }) {
		return fmt.Errorf("a reload did not end in %s", result)
	}
	return nil
}

func (r *rig) purgeOne(turn int) error {
	user := userName(turn % users)
	if turn%2 == 0 {
		return r.command("", "purge", "--user", user)
	}
	return r.command(goodPrefix+user, "purge", "--token-stdin")
}

func (r *rig) purgeAll(int) error {
	if err := r.command("", "status"); err != nil {
		return err
	}
	return r.command("", "purge", "--all")
}

// restartPeer is graceful on one turn, and a kill on the next.
func (r *rig) restartPeer(turn int) error {
	if turn%2 == 1 {
		r.peer.Kill()
		r.search.scan(inLog, []byte(r.peer.Output()))
	} else if err := r.stop(r.peer); err != nil {
		return err
	}
	peer, err := r.launch("peer", "", nil)
	if err != nil {
		return err
	}
	r.peer = peer
	r.done[peerRestarts]++
	return nil
}

// rotateAudit does as logrotate does. A purge is sure to be written down, so it
// shows that the process has moved on to a new file.
func (r *rig) rotateAudit(turn int) error {
	file := filepath.Join(r.proxy.Dir, auditName)
	if err := os.Rename(file, file+".1"); err != nil {
		return err
	}
	var err error
	if !harness.Poll(harness.Patience, func() bool {
		err = r.purgeOne(turn)
		info, missing := os.Stat(file)
		return err != nil || missing == nil && info.Size() > 0
	}) {
		return fmt.Errorf("after a rotation, nothing is written to %s", auditName)
	}
	r.done[auditRotations]++
	return errors.Join(err, r.searchFile(inAudit, r.proxy, auditName+".1"))
}

func (r *rig) dropConnections(int) error {
	for _, hook := range r.hooks() {
		hook.CloseConnections()
	}
	return nil
}

func (r *rig) command(stdin string, args ...string) error {
	binary, err := harness.Binary()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, append(args, "--config", r.proxy.ConfigFile)...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	r.search.scan(inCommands, output)
	if err != nil {
		return fmt.Errorf("breakwater %s: %w\n%s", args[0], err, output)
	}
	if args[0] == "purge" {
		r.done[purges]++
	}
	return nil
}
