package main

import (
	"errors"
	"time"

	"github.com/prometheus/procfs"
)

const mib = 1 << 20

// usage is what a process has used, with its children: nginx's workers.
type usage struct {
	cpu time.Duration
	// residentMiB counts the pages that they share once. peakMiB is the parent's alone.
	residentMiB, peakMiB float64
}

// usageOf is zero for the pid of no proxy.
func usageOf(pid int) (u usage, err error) {
	if pid == 0 {
		return u, nil
	}
	parent, err := procfs.NewProc(pid)
	if err != nil {
		return u, err
	}
	status, statusErr := parent.NewStatus()
	all, listErr := procfs.AllProcs()
	u.residentMiB, u.peakMiB = float64(status.VmRSS)/mib, float64(status.VmHWM)/mib
	for _, p := range all {
		stat, gone := p.Stat()
		if gone != nil || p.PID != pid && stat.PPID != pid {
			continue
		}
		u.cpu += time.Duration(stat.CPUTime() * float64(time.Second))
		if p.PID != pid {
			pages, pagesErr := p.ProcSMapsRollup()
			u.residentMiB, err = u.residentMiB+float64(pages.PrivateClean+pages.PrivateDirty)/mib, errors.Join(err, pagesErr)
		}
	}
	if u.peakMiB == 0 {
		err = errors.Join(err, errors.New("the process has ended"))
	}
	return u, errors.Join(err, statusErr, listErr)
}
