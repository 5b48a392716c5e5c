package server

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// writers knows which files have been written to and not yet closed. It is a hint:
// of a file that inotify will not watch, it knows nothing.
type writers struct {
	inotify int
	// watches are by name, and uses by watch.
	watches map[string]int
	uses    map[int]use
}

// use counts opens, since setting a file's time is reported as a write that no close follows.
type use struct {
	opens   int
	written bool
}

// update watches the files that have these names now, and takes in what has happened since the last.
func (w *writers) update(files contents) {
	if w.watches == nil {
		w.inotify, _ = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		w.watches, w.uses = map[string]int{}, map[int]use{}
	}
	for name := range files {
		w.watches[name], _ = unix.InotifyAddWatch(w.inotify, name, unix.IN_OPEN|unix.IN_MODIFY|unix.IN_CLOSE)
	}
	var next [unix.SizeofInotifyEvent]byte // an event on a file has no name after it
	for {
		_, err := unix.Read(w.inotify, next[:])
		if err != nil {
			return
		}
		var happened unix.InotifyEvent
		_, _ = binary.Decode(next[:], binary.NativeEndian, &happened) // the sizes are equal
		watch := int(happened.Wd)
		switch was := w.uses[watch]; happened.Mask {
		case unix.IN_OPEN:
			w.uses[watch] = use{was.opens + 1, was.written}
		case unix.IN_CLOSE_NOWRITE:
			w.uses[watch] = use{max(was.opens-1, 0), was.written}
		case unix.IN_MODIFY:
			w.uses[watch] = use{was.opens, was.written || was.opens > 0}
		default: // its writer has closed it, or it is gone
			delete(w.uses, watch)
		}
	}
}

func (w *writers) open(name string) bool { return w.uses[w.watches[name]].written }

// close must follow an update.
func (w *writers) close() { _ = unix.Close(w.inotify) }
