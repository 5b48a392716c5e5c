package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/proxy"
	"github.com/breakwater/breakwater/proxy/status"
)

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
