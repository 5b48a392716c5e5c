package doctor

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

var (
	lineNumber = regexp.MustCompile(`\bline \d+`)
	hasKind    = regexp.MustCompile(`(?m)(^|[{,])\s*["']?kind["']?\s*:`)
	unitHeader = regexp.MustCompile(`(?m)^\s*\[Service\]\s*$`)
	snapData   = regexp.MustCompile(`^(.*/var/snap/([^/]+))/[^/]+`)
)

// readText drops a byte-order mark, and ends every line with a line feed.
func readText(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		return nil, fmt.Errorf("%s is UTF-16; save it as UTF-8", file)
	}
	return []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(data), "\ufeff"))), err
}

// readProcess takes any file that says how a program is started. No error quotes
// the file, which may be the wrong one and hold secrets.
func readProcess(file, program string) (*process, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	p := newProcess()
	data, err := readText(file)
	if main, ok := rancherConfigOf(file, data); ok {
		return p, p.readRancher(main, "", nil)
	}
	switch {
	case err != nil:
		return nil, err
	case unitHeader.Match(data):
		return p, p.readUnit(file)
	case hasKind.Match(data):
		return p, p.readObjects(file, data, program)
	}
	if snap := snapData.FindStringSubmatch(file); snap != nil {
		p.env["SNAP_DATA"], p.env["SNAP_COMMON"], p.strictSnap = snap[0], snap[1]+"/common", snap[2] == "kube-apiserver"
	}
	words := splitWords(string(data))
	if bytes.Contains(data, []byte{0}) { // /proc/PID/cmdline
		words = strings.Split(string(data), "\x00")
	}
	if err := p.readCommand(words); err != nil {
		return nil, err
	}
	if len(p.flags) == 0 {
		return nil, fmt.Errorf("%s is neither a Pod manifest nor a file of flags", file)
	}
	return p, nil
}

// object is one document of a manifest, or one item of a List.
type object struct {
	Kind string
	json []byte
}

func splitObjects(file string, data []byte) (objects []object, err error) {
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err == nil {
			document, err = yaml.YAMLToJSON(document)
		}
		var list struct{ Items []json.RawMessage }
		if err == nil {
			err = json.Unmarshal(document, &list)
		}
		if err != nil {
			return nil, invalid(file, "manifest", err)
		}
		for _, item := range append(list.Items, document) {
			o := object{json: item}
			_ = json.Unmarshal(item, &o) // What has no kind is passed over.
			objects = append(objects, o)
		}
	}
}

func (p *process) readObjects(file string, data []byte, program string) error {
	objects, err := splitObjects(file, data)
	if err != nil {
		return err
	}
	problem := fmt.Errorf("%s is not of kind Pod, nor any other that doctor reads (docs/doctor.md)", file)
	for _, o := range objects {
		switch o.Kind {
		case "Pod", "Deployment", "StatefulSet", "DaemonSet":
			found, err := p.readPod(o, program)
			if err != nil {
				return invalid(file, o.Kind+" manifest", err)
			} else if found {
				return nil
			}
			problem = fmt.Errorf("%s has no %s container", file, program)
		case "ClusterConfiguration":
			return p.readKubeadm(file, o.json)
		case "ConfigMap":
			var kubeadm struct {
				Data struct{ ClusterConfiguration string }
			}
			if json.Unmarshal(o.json, &kubeadm) == nil && kubeadm.Data.ClusterConfiguration != "" {
				return p.readKubeadm(file, []byte(kubeadm.Data.ClusterConfiguration))
			}
		// The rest are files that kube-apiserver reads, given alone.
		case "AuthorizationConfiguration":
			p.flags["authorization-config"] = file
			return nil
		case "AdmissionConfiguration":
			p.flags["admission-control-config-file"], p.flags["enable-admission-plugins"] = file, imagePolicyPlugin
			return nil
		case "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration":
			problem = errWebhookConfig
		}
	}
	return problem
}

var errWebhookConfig = errors.New("it holds admission webhooks, not flags")

// invalid keeps only the line number of a parser's error, whose words may quote a credential.
func invalid(file, what string, err error) error {
	if line := lineNumber.FindString(err.Error()); line != "" {
		return fmt.Errorf("%s is not a valid %s: the YAML breaks near %s", file, what, line)
	}
	return fmt.Errorf("%s is not a valid %s", file, what)
}
