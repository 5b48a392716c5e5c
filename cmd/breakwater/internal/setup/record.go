package setup

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config/userfile"
)

const (
	recordFile    = "init.json"
	recordVersion = 2
)

// record is what a later run needs and the config does not say.
type record struct {
	Version int `json:"version,omitempty"`
	Choices
	// Kinds are by the webhook's name.
	Kinds map[string]distro.Kind `json:"kinds"`
	// Sources are the originals, by the name of their copy in proxy/.
	Sources map[string]string `json:"sources"`
	// Before is what each flag that we override named, by the flag.
	Before  map[string]original `json:"before"`
	Patches []patch             `json:"patches,omitempty"`
	// Written is the SHA-256 of each file as init last wrote it.
	Written map[string]string `json:"written"`
}

// original is a file of kube-apiserver's, as it sees it and as this host does. Both
// are empty for a flag that was not set.
type original struct {
	Seen string `json:"seen"`
	Host string `json:"host"`
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// readRecord also takes a folder with the first format of record, or with none.
func readRecord(dir string) (record, error) {
	var stored struct {
		record
		Webhooks []struct {
			Name, Source, Written string
			Kind                  distro.Kind
		}
	}
	r := &stored.record
	r.Kinds, r.Sources, r.Before, r.Written = map[string]distro.Kind{}, map[string]string{}, map[string]original{}, map[string]string{}
	path := filepath.Join(dir, recordFile)
	data, err := userfile.Read(path, userfile.Settings)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return *r, err
	}
	if err == nil {
		err = json.Unmarshal(data, &stored)
		if err != nil || r.Kinds == nil || r.Sources == nil || r.Before == nil || r.Written == nil || r.Version > recordVersion {
			return *r, fmt.Errorf("%s is damaged, or from a later release; remove it, and run init again with --config or the first run's flags", show(path))
		}
	}
	for _, w := range stored.Webhooks {
		if w.Kind != "" {
			r.Kinds[w.Name] = w.Kind
		}
		if name := copyName(w.Name, "upstream.kubeconfig"); w.Source != "" {
			r.Sources[name], r.Written[proxyDir+name] = w.Source, w.Written
		}
	}
	if r.Version < recordVersion {
		r.Choices = r.or(choicesInManifests(dir))
	}
	return *r, nil
}

// choicesInManifests finds what the first two releases kept only there.
func choicesInManifests(dir string) (c Choices) {
	setting := func(file, key string) string {
		text, _ := os.ReadFile(filepath.Join(dir, file)) // Each form has only its own.
		if match := regexp.MustCompile(`(?m)^\s*` + key + `"?([^"\s]+)`).FindSubmatch(text); match != nil {
			return string(match[1])
		}
		return ""
	}
	c.DNSPolicy, c.User = core.DNSPolicy(setting(podFile, "dnsPolicy: ")), setting(unitFile, "User=")
	if image := setting(podFile, "image: "); !strings.HasPrefix(image, imageName) {
		c.Image = image
	}
	if c.User != "" {
		c.Form = Systemd
	} else if c.DNSPolicy != "" {
		c.Form = StaticPod
	}
	return c
}

func (c Choices) or(other Choices) Choices {
	return Choices{
		Form: cmp.Or(c.Form, other.Form), Distribution: cmp.Or(c.Distribution, other.Distribution),
		APIServer: cmp.Or(c.APIServer, other.APIServer), KubeconfigOwner: cmp.Or(c.KubeconfigOwner, other.KubeconfigOwner),
		Image: cmp.Or(c.Image, other.Image), DNSPolicy: cmp.Or(c.DNSPolicy, other.DNSPolicy), User: cmp.Or(c.User, other.User),
	}
}
