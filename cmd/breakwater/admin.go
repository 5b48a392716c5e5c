package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy"
	"github.com/breakwater/breakwater/proxy/status"
)

const maxAdminReply = 8 << 20

// errUnreachable marks a request that was certainly never sent.
var errUnreachable = errors.New("cannot reach Breakwater")

// adminEndpoint is one way to a running process.
type adminEndpoint struct{ network, address string }

func socketEndpoint(path string) adminEndpoint { return adminEndpoint{"unix", path} }

func tcpEndpoint(address string) adminEndpoint {
	if host, port, err := net.SplitHostPort(address); err == nil && config.IsWildcard(host) {
		address = net.JoinHostPort("127.0.0.1", port) // Go's wildcard listeners take both IP versions
	}
	return adminEndpoint{"tcp", address}
}

// adminSettings does not insist on a valid file: the process outlives a bad edit.
func adminSettings(cmd *cobra.Command, file string) (config.Admin, error) {
	if cfg, err := config.Load(file); err == nil {
		return cfg.Admin, nil
	}
	admin, err := config.SalvageAdmin(file)
	if err == nil {
		cmd.PrintErrf("warning: %s is not valid, so its admin settings are a best guess; see breakwater check\n", file)
	}
	return admin, err
}

// callAdmin sends a request and decodes the reply. It uses no proxy and follows
// no redirect, since a purge carries a token.
func callAdmin[T any](ctx context.Context, to adminEndpoint, method, path string, body []byte) (T, error) {
	var result T
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, to.network, to.address)
		},
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return result, to.describe(err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxAdminReply))
	switch {
	case err != nil:
		return result, to.describe(err)
	case resp.StatusCode != http.StatusOK:
		return result, fmt.Errorf("%s answered HTTP %d; check that it is Breakwater's admin address or socket", to.address, resp.StatusCode)
	case json.Unmarshal(data, &result) != nil:
		return result, to.foreign()
	}
	return result, nil
}

func (e adminEndpoint) foreign() error {
	return fmt.Errorf("%s did not answer as Breakwater does; check that it is the admin address or socket", e.address)
}

func (e adminEndpoint) describe(err error) error {
	op, isOp := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w at %s: permission denied; run this as root or as Breakwater's user", errUnreachable, e.address)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w at %s: nothing listens there; it is not running on this host, or was started with other admin settings", errUnreachable, e.address)
	case isOp && op.Op == "dial":
		return fmt.Errorf("%w at %s: %w", errUnreachable, e.address, op.Err)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s did not answer in time; the process may be stopped or starved of CPU", e.address)
	case isOp, errors.Is(err, io.EOF):
		return fmt.Errorf("%s closed the connection without an answer", e.address)
	default:
		return e.foreign()
	}
}

func requirePositive(flag string, d time.Duration) error {
	if d <= 0 {
		return usageError{fmt.Errorf("--%s must be more than 0s", flag)}
	}
	return nil
}

// subjectTimeout allows for the write of the state file that a purge waits on.
const subjectTimeout = time.Minute

// subjectFlags say whom purge or explain is about, and where to find admin.socket.
type subjectFlags struct {
	proxy.Subject
	file, socket string
	tokenStdin   bool
}

func addSubjectFlags(cmd *cobra.Command) *subjectFlags {
	s, flags := new(subjectFlags), cmd.Flags()
	flags.StringVar(&s.file, "config", "", "the config `FILE` that names admin.socket; it need not be valid")
	flags.StringVar(&s.socket, "socket", "", "the admin socket's `PATH`, in place of the config's")
	flags.StringVar(&s.User, "user", "", cmd.Name()+" the user with this `NAME`, in any case")
	flags.BoolVar(&s.tokenStdin, "token-stdin", false, cmd.Name()+" the token on standard input")
	cmd.MarkFlagsMutuallyExclusive("user", "token-stdin")
	return s
}

// prepare finds the socket, and reads the token.
func (s *subjectFlags) prepare(cmd *cobra.Command) (err error) {
	switch {
	case s.User == "" && !s.tokenStdin && !s.All:
		return usageError{fmt.Errorf("nothing to %s; give --user a name, or use --token-stdin", cmd.Name())}
	case s.socket == "" && s.file == "":
		return usageError{errors.New("give --config or --socket")}
	case s.socket == "":
		admin, err := adminSettings(cmd, s.file)
		if err != nil {
			return err
		}
		s.socket = admin.Socket
	}
	if s.socket == "" {
		return fmt.Errorf("%s names no admin.socket, the only way to %s; add one, which opens within seconds, or pass --socket", s.file, cmd.Name())
	}
	if s.tokenStdin {
		s.Token, err = readToken(cmd)
	}
	return err
}

// askAbout sends the subject to the route that has the command's name.
func askAbout[T any](cmd *cobra.Command, s *subjectFlags) (T, error) {
	ctx, cancel := context.WithTimeout(cmd.Context(), subjectTimeout)
	defer cancel()
	return callAdmin[T](ctx, socketEndpoint(s.socket), http.MethodPost, "/"+cmd.Name(), status.JSON(s.Subject, ""))
}
