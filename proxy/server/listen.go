package server

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"
	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
)

type listeners struct {
	reviews, admin net.Listener
	// control is admin.socket, or nil.
	control net.Listener
}

var errSocketInUse = errors.New("another process is serving on it")

func listen(cfg *config.Config, log *zap.Logger) (ports listeners, err error) {
	inherited, err := activation.Listeners()
	if err != nil {
		return ports, fmt.Errorf("sockets from systemd: %w", err)
	}
	inherited = slices.DeleteFunc(inherited, func(l net.Listener) bool { return l == nil })
	open := func(key, address string) (net.Listener, error) {
		if i := slices.IndexFunc(inherited, func(l net.Listener) bool { return sameAddress(l.Addr(), address) }); i >= 0 {
			port := inherited[i]
			inherited = slices.Delete(inherited, i, i+1)
			return port, nil
		}
		return listenTCP(key, address)
	}
	var reviewsErr, adminErr error
	ports.reviews, reviewsErr = open("listen.address", cfg.Listen.Address)
	ports.admin, adminErr = open("admin.address", cfg.Admin.Address)
	if err := cmp.Or(reviewsErr, adminErr); err != nil {
		return ports, err
	}
	if len(inherited) > 0 {
		// Serving it anyway would skip the checks made against the configured address.
		return ports, fmt.Errorf("systemd passed a socket on %s, which is neither listen.address nor admin.address; make the socket unit and the config agree", inherited[0].Addr())
	}

	ports.control, err = listenUnix(cfg.Admin.Socket)
	if errors.Is(err, errSocketInUse) {
		return ports, fmt.Errorf("admin.socket %s: %w", cfg.Admin.Socket, err)
	} else if err != nil {
		// A full or read-only disk must not stop logins.
		log.Error("admin.socket cannot be made, so purge will not work", zap.Error(err))
	}
	return ports, nil
}

func (s *server) httpServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadTimeout: readTimeout, MaxHeaderBytes: maxHeaderBytes, ErrorLog: log.New(s.complaints, "", 0)}
}

// start serves on a port, if there is one, until either is closed.
func (s *server) start(srv *http.Server, port net.Listener) {
	if port == nil {
		return
	}
	s.running.Go(func() {
		err := srv.Serve(port)
		if !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			select {
			case s.broken <- err:
			default:
			}
		}
	})
}

// moveSocket lets a reload open admin.socket, since a restart is the last thing that someone
// who needs to purge in an outage should have to do. If it fails, the old one stays.
func (s *server) moveSocket(path string) error {
	next, err := listenUnix(path)
	if err != nil {
		return fmt.Errorf("admin.socket %s: %w", path, err)
	}
	s.start(s.control, next)
	if s.ports.control != nil {
		_ = s.ports.control.Close() // nothing more can be done about one that will not close
	}
	s.ports.control = next
	return nil
}

func listenTCP(key, address string) (net.Listener, error) {
	port, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s: %s is in use; stop what listens there, or choose another address", key, address)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return port, nil
}

func sameAddress(have net.Addr, want string) bool {
	got, ok := have.(*net.TCPAddr)
	addr, err := net.ResolveTCPAddr("tcp", want)
	if !ok || err != nil || got.Port != addr.Port {
		return false
	}
	return got.IP.Equal(addr.IP) || got.IP.IsUnspecified() && (addr.IP == nil || addr.IP.IsUnspecified())
}

// listenUnix returns nil for no path.
func listenUnix(path string) (net.Listener, error) {
	if path == "" {
		return nil, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.Dial("unix", path); err == nil {
			return nil, errors.Join(errSocketInUse, conn.Close())
		}
		if err := os.Remove(path); err != nil { // left by a crash
			return nil, err
		}
	}
	// A chmod afterwards would leave a moment in which anyone could connect. The
	// mask is the process's, but every other file is made for its owner alone too.
	defer syscall.Umask(syscall.Umask(0o177))
	return net.Listen("unix", path)
}
