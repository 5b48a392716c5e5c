package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/breakwater/breakwater/config"
)

// Check says why a file could not hold the trail, without creating it.
func Check(file string) error {
	if file == "" || file == config.AuditStdout {
		return nil
	}
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(filepath.Dir(file))
	} else if err == nil && info.IsDir() {
		err = fmt.Errorf("%s is a directory", file)
	}
	if err != nil {
		return fmt.Errorf("audit.file cannot be written, so its lines will be lost: %w", err)
	}
	return nil
}

// appender follows a path through log rotation. It notices a rename by looking
// at the path before each write, and O_APPEND copes with a truncation.
type appender struct {
	path string
	file *os.File
	// torn means that the file ends within a line.
	torn bool
}

func (a *appender) write(path string, data []byte) (int, error) {
	if err := a.follow(path); err != nil || len(data) == 0 {
		return 0, err
	}
	if a.torn {
		if _, err := a.file.WriteString("\n"); err != nil {
			return 0, err
		}
	}
	n, err := a.file.Write(data)
	part := n - (bytes.LastIndexByte(data[:n], '\n') + 1)
	a.torn = part > 0 && !a.takeBack(int64(part))
	return n, err
}

// takeBack removes the part of a line that a full disk has left, which would stop
// a JSON reader. A pipe cannot take anything back.
func (a *appender) takeBack(part int64) bool {
	info, err := a.file.Stat()
	return err == nil && a.file != os.Stdout && info.Size() >= part && a.file.Truncate(info.Size()-part) == nil
}

func (a *appender) follow(path string) (err error) {
	if a.file != nil && a.path == path && (a.file == os.Stdout || a.inPlace()) {
		return nil
	}
	if a.file != nil && a.file != os.Stdout {
		_ = a.file.Close() // every write has been checked
	}
	*a = appender{path: path}
	switch path {
	case "":
	case config.AuditStdout:
		// By default, a Go program dies when the reader of its standard output does.
		signal.Ignore(syscall.SIGPIPE)
		a.file = os.Stdout
	default:
		// Without O_NONBLOCK, opening a named pipe would wait for a reader.
		a.file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
	}
	return err
}

func (a *appender) inPlace() bool {
	open, err := a.file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(a.path)
	return err == nil && os.SameFile(open, named)
}
