package setup

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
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
	Kinds map[string]apiserver.Kind `json:"kinds"`
	// Sources are the originals, by the name of their copy in proxy/.
	Sources map[string]string `json:"sources"`
	// Before is what each flag that we override named, by the flag.
	Before  map[string]original `json:"before"`
	Patches []patch             `json:"patches,omitempty"`
	// Written is the SHA-256 of each file as init last wrote it.
	Written map[string]string `json:"written"`

	// text is the file as it was read.
	text []byte
}

// readRecord also takes a folder with the first format of record, or with none. A flag overrides its choice.
func (p *Plan) readRecord() (err error) {
	p.Kinds, p.Sources, p.Before, p.Written = map[string]apiserver.Kind{}, map[string]string{}, map[string]original{}, map[string]string{}
	var first struct {
		Webhooks []struct{ Name, Kind, Source, Written string }
	}
	p.text, err = userfile.Read(p.path(recordFile), userfile.Settings)
	if err == nil {
		err = cmp.Or(json.Unmarshal(p.text, &p.record), json.Unmarshal(p.text, &first))
		if err != nil || p.Kinds == nil || p.Sources == nil || p.Before == nil || p.Written == nil || p.Version > recordVersion {
			return fmt.Errorf("%s is damaged, or from a later release; remove it, and run init again with --config or the first run's flags", show(p.path(recordFile)))
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, w := range first.Webhooks {
		name := copyName(w.Name, kubeconfigRole)
		p.Kinds[w.Name], p.Sources[name], p.Written[proxyDir+name] = apiserver.Kind(w.Kind), w.Source, w.Written
	}
	if p.Version < recordVersion {
		p.Choices = p.or(p.choicesInManifests())
	}
	p.formerForm, p.Choices = p.Form, p.options.or(p.Choices)
	return nil
}

// choicesInManifests finds what the first two releases kept only there.
func (p *Plan) choicesInManifests() (c Choices) {
	setting := func(file, key string) string {
		text, _ := os.ReadFile(p.path(file)) // Each form has only its own.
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
