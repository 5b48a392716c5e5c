package main

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/doctor"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/setup"
	"github.com/breakwater/breakwater/config"
)

// examineCopies compares the credentials that init copied with their originals,
// if init wrote this config, and returns what it set each webhook up as.
func examineCopies(cfg *config.Config, report func(doctor.Finding)) map[string]distro.Review {
	dir, fromInit := strings.CutSuffix(cfg.File, filepath.FromSlash("/proxy/breakwater.yaml"))
	if !fromInit || !setup.Wrote(dir) {
		return nil
	}
	add := func(result doctor.Result, message, remedy string) {
		report(doctor.Finding{Subject: "config", Check: "copies", Result: result, Message: message, Remedy: remedy})
	}
	folder, err := setup.Open(dir)
	if errors.Is(err, fs.ErrPermission) {
		add(doctor.Note, "not compared with their originals, which takes root", "")
		return nil
	} else if err != nil {
		add(doctor.Warn, "not compared with their originals: "+err.Error(), "")
		return nil
	}
	refresh := "breakwater init refresh --out " + shellescape.Quote(dir)
	for _, c := range folder.Copies(false) {
		switch {
		case c.Source == "":
			add(doctor.Note, fmt.Sprintf("init has no record of the original kubeconfig of webhook %s, so a renewal would go unseen", c.Webhook),
				fmt.Sprintf("run once: %s --name %s --from-kubeconfig FILE", refresh, shellescape.Quote(c.Webhook)))
		case c.Err != nil:
			add(doctor.Warn, fmt.Sprintf("webhook %s cannot follow a renewal: %v", c.Webhook, c.Err), "if the original has moved, run "+refresh+" --from-kubeconfig FILE")
		case len(c.Outdated) > 0:
			add(doctor.Fail, fmt.Sprintf("out of date with %s and the files that it names: %s", c.Source, strings.Join(c.Outdated, ", ")),
				"run "+refresh+", and start breakwater-refresh.timer")
		default:
			add(doctor.OK, fmt.Sprintf("webhook %s is up to date with %s", c.Webhook, c.Source), "")
		}
	}
	return folder.Reviews()
}
