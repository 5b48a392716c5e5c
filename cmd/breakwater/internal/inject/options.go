package inject

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/breakwater/breakwater/config"
)

// Options are the command's flags. All but Service and Image may be left out.
type Options struct {
	Service, Image                 string
	Namespace, Workload, Container string
	// Port is a port of the Service, by name or number.
	Port                  string
	ListenPort, AdminPort uint16
	// TLSVolume or TLSSecret holds the files named CertFile, KeyFile and CAFile.
	TLSVolume, TLSSecret      string
	CertFile, KeyFile, CAFile string
	ServerName                string
	Requests, Limits          Amounts
	Confirmed                 []Fact
	Mode                      config.Mode
	// Overrides is a part of a config, laid over the one that is written.
	Overrides []byte
}

// Validate checks the options that need no manifest to judge.
func (o Options) Validate() error {
	switch {
	case o.Service == "":
		return errors.New("--service is empty; give the name of the webhook's Service")
	case o.Image == "" || strings.ContainsAny(o.Image, " \t\r\n"):
		return fmt.Errorf("--image %q is not an image; write it like registry.example/breakwater:v1", o.Image)
	case !slices.Contains([]config.Mode{"", config.ModeObserve, config.ModeEnforce}, o.Mode):
		return fmt.Errorf("--mode %q is not known; use observe or enforce", o.Mode)
	case o.ListenPort != 0 && o.ListenPort == o.AdminPort:
		return errors.New("--listen-port and --admin-port are the same; give each its own")
	case o.TLSSecret != "" && len(validation.IsDNS1123Subdomain(o.TLSSecret)) > 0:
		return fmt.Errorf("--tls-secret %q is not a Secret's name; it must be in the webhook's namespace", o.TLSSecret)
	}
	for _, fact := range o.Confirmed {
		if !slices.ContainsFunc(obstacles, func(o obstacle) bool { return o.fact == fact }) {
			return fmt.Errorf("--confirm %q is not known; use one of %s", fact, list(obstacles, func(o obstacle) string { return string(o.fact) }))
		}
	}
	for flag, name := range map[string]string{"--cert-file": o.CertFile, "--key-file": o.KeyFile, "--ca-file": o.CAFile} {
		if name != "" && !fs.ValidPath(name) {
			return fmt.Errorf("%s %q is not a file's name inside the volume, such as tls.crt", flag, name)
		}
	}
	return nil
}
