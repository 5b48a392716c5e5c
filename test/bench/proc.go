package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// tick is the unit of the times in /proc/PID/stat, which Linux fixes at 100 Hz.
const tick = 10 * time.Millisecond

type process struct {
	pid int
	cpu time.Duration
}

// family reads the accounts of a process and of its children: nginx's workers.
func family(pid int) ([]process, error) {
	files, err := filepath.Glob("/proc/[0-9]*/stat")
	if err != nil {
		return nil, err
	}
	var found []process
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			continue // It has just ended.
		}
		// The fields follow a name in parentheses, which may itself hold anything.
		// Fields 4 and 14 to 17 of proc(5) are the parent, and the user and system
		// time of the process and of the children it has waited for.
		fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
		p := process{pid: number(filepath.Base(filepath.Dir(file)))}
		if len(fields) < 15 || p.pid != pid && number(fields[1]) != pid {
			continue
		}
		for _, field := range fields[11:15] {
			p.cpu += time.Duration(number(field)) * tick
		}
		found = append(found, p)
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("process %d is gone", pid)
	}
	return found, nil
}

// cpuTime is the user and system time of a family, and zero when there is no proxy.
func cpuTime(pid int) (time.Duration, error) {
	if pid == 0 {
		return 0, nil
	}
	processes, err := family(pid)
	var total time.Duration
	for _, p := range processes {
		total += p.cpu
	}
	return total, err
}

// residentMiB is a process's resident memory plus its children's private part,
// so that the pages they share count once.
func residentMiB(pid int) (float64, error) {
	processes, err := family(pid)
	if err != nil {
		return 0, err
	}
	total := 0
	for _, p := range processes {
		data, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", p.pid))
		if err != nil {
			return 0, err
		}
		if p.pid == pid {
			total += kibibytes(data, "Rss")
		} else {
			total += kibibytes(data, "Private_Clean") + kibibytes(data, "Private_Dirty")
		}
	}
	return float64(total) / 1024, nil
}

// peakMiB is the most that one process has had resident.
func peakMiB(pid int) (float64, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return float64(kibibytes(data, "VmHWM")) / 1024, err
}

func cpuModel() string {
	data, _ := os.ReadFile("/proc/cpuinfo")
	if model := value(data, "model name"); model != "" {
		return model
	}
	return "model unknown"
}

func kibibytes(data []byte, key string) int {
	return number(strings.TrimSuffix(value(data, key), " kB"))
}

// value finds "key: value" among the lines of a /proc file.
func value(data []byte, key string) string {
	for line := range strings.Lines(string(data)) {
		if k, v, _ := strings.Cut(line, ":"); strings.TrimSpace(k) == key {
			return strings.TrimSpace(v)
		}
	}
	return ""
}

// number panics rather than let a misread account pass as a small figure.
func number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		panic(fmt.Sprintf("/proc is not as proc(5) describes it: %v", err))
	}
	return n
}
