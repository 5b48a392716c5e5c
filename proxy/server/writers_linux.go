package server

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// writers knows which files have been written to and not yet closed. It is a hint:
// of a file that inotify will not watch, it knows nothing.
type writers struct {
	inotify int
	// watches are by name, and unclosed is by watch.
	watches  map[string]int
	unclosed map[int]bool
}

// follow watches the file that has this name now.
func (w *writers) follow(name string) {
	if w.watches == nil {
		w.inotify, _ = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		w.watches, w.unclosed = map[string]int{}, map[int]bool{}
	}
	w.watches[name], _ = unix.InotifyAddWatch(w.inotify, name, unix.IN_MODIFY|unix.IN_CLOSE_WRITE)
}

// update takes in what has happened since the last. An event on a file has no name after it.
func (w *writers) update() {
	var next [unix.SizeofInotifyEvent]byte
	for w.watches != nil {
		if _, err := unix.Read(w.inotify, next[:]); err != nil {
			return
		}
		var happened unix.InotifyEvent
		_, _ = binary.Decode(next[:], binary.NativeEndian, &happened) // the sizes are equal
		if happened.Mask&unix.IN_MODIFY != 0 {
			w.unclosed[int(happened.Wd)] = true
		} else {
			delete(w.unclosed, int(happened.Wd))
		}
	}
}

func (w *writers) open(name string) bool { return w.unclosed[w.watches[name]] }

func (w *writers) close() {
	if w.watches != nil {
		_ = unix.Close(w.inotify)
	}
}
