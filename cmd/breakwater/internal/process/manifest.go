package process

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/breakwater/breakwater/config/userfile"
)

var (
	lineNumber = regexp.MustCompile(`\bline \d+`)
	hasKind    = regexp.MustCompile(`(?m)(^|[{,])\s*["']?kind["']?\s*:`)
)

// ReadText ends every line with a line feed.
func ReadText(file string) ([]byte, error) {
	data, err := userfile.Read(file, userfile.Document)
	return []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))), err
}

// IsManifest reports whether text holds Kubernetes objects.
func IsManifest(text []byte) bool { return hasKind.Match(text) }

// Object is one document of a manifest, or one item of a List.
type Object struct {
	Kind string
	JSON []byte `json:"-"`
}

// Objects splits the text of a file.
func Objects(file string, data []byte) (objects []Object, err error) {
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err == nil {
			document, err = yaml.YAMLToJSON(document)
		}
		if err != nil {
			return nil, Invalid(file, "manifest", err)
		}
		var list struct{ Items []json.RawMessage }
		_ = json.Unmarshal(document, &list) // What is no List has no items,
		for _, item := range append(list.Items, document) {
			o := Object{JSON: item}
			_ = json.Unmarshal(item, &o) // and what is no object has no kind.
			objects = append(objects, o)
		}
	}
}

func (p *Process) readWorkload(data []byte, program string) error {
	objects, err := Objects(p.File, data)
	if err != nil {
		return err
	}
	problem := fmt.Errorf("%s is not of kind Pod, nor any other that says how %s starts", p.File, program)
	for _, o := range objects {
		if !slices.Contains([]string{"Pod", "Deployment", "StatefulSet", "DaemonSet"}, o.Kind) {
			continue
		}
		var workload struct {
			Spec struct{ Template core.PodTemplateSpec }
		}
		err := yaml.Unmarshal(o.JSON, &workload)
		if o.Kind == "Pod" {
			err = yaml.Unmarshal(o.JSON, &workload.Spec.Template)
		}
		if err != nil {
			return Invalid(p.File, o.Kind+" manifest", err)
		}
		found := p.SetPod(&workload.Spec.Template.Spec, program)
		if found {
			return nil
		}
		problem = fmt.Errorf("%s has no %s container", p.File, program)
	}
	return problem
}
