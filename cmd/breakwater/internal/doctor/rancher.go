package doctor

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	core "k8s.io/api/core/v1"
)

// The settings of k3s and RKE2 that decide how kube-apiserver starts.
const (
	rancherArg   = "kube-apiserver-arg"
	rke2Mount    = "kube-apiserver-extra-mount"
	rke2Env      = "kube-apiserver-extra-env"
	rke2Security = "pod-security-admission-config-file"
	rke2Audit    = "audit-policy-file"
	rke2Data     = "data-dir"
)

var rancherKey = regexp.MustCompile(`(?m)(^|[{,])\s*["']?(` + rancherArg + `|` + rke2Mount + `|` + rke2Security + `)\+?["']?\s*:`)

// rancherConfigOf finds the config.yaml of k3s or RKE2 that file is, or is a
// drop-in of. It need not exist, so long as a drop-in does.
func rancherConfigOf(file string, data []byte) (main string, ok bool) {
	for _, candidate := range []string{file, filepath.Dir(file)} {
		if main, ok := strings.CutSuffix(candidate, ".yaml.d"); ok {
			return main + ".yaml", true
		}
	}
	return file, !hasKind.Match(data) && (rancherKey.Match(data) || strings.HasSuffix(file, ".yaml") && len(dropInsOf(file)) > 0)
}

func dropInsOf(main string) (files []string) {
	entries, _ := os.ReadDir(main + ".d") // Most have none.
	for _, entry := range entries {
		if extension := strings.ToLower(filepath.Ext(entry.Name())); !entry.IsDir() && (extension == ".yaml" || extension == ".yml") {
			files = append(files, filepath.Join(main+".d", entry.Name()))
		}
	}
	return files
}

// readCommand takes a command line, which may be that of k3s or RKE2.
func (p *process) readCommand(words []string) error {
	words = p.flatten(words, 0)
	for i, word := range words {
		product := filepath.Base(word)
		if product != "k3s" && product != "rke2" || !slices.Contains(words[i:], "server") {
			continue
		}
		main, given := "/etc/rancher/"+product+"/config.yaml", map[string][]string{}
		eachFlag(words[i:], func(name, value string) { given[name] = append(given[name], value) })
		if at := slices.Index(words[i:], "-c"); at >= 0 && i+at+1 < len(words) {
			main = words[i+at+1]
		}
		return p.readRancher(cmp.Or(p.env[strings.ToUpper(product)+"_CONFIG_FILE"], last(given["config"]), main), product, given)
	}
	eachFlag(words, p.setFlag)
	return nil
}

func last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// readRancher merges config.yaml with its drop-ins in order of name: a key
// replaces what came before, unless it ends in "+". The command line comes last.
func (p *process) readRancher(main, product string, commandLine map[string][]string) error {
	settings, dropIns := map[string][]string{}, dropInsOf(main)
	for _, file := range append([]string{main}, dropIns...) {
		data, err := readText(file)
		if errors.Is(err, fs.ErrNotExist) && (len(dropIns) > 0 || commandLine != nil) {
			continue
		} else if err != nil {
			return err
		}
		if err := mergeRancher(settings, data); err != nil {
			return invalid(file, "k3s or RKE2 config", err)
		}
	}
	for name, values := range commandLine {
		settings[name] = append(settings[name], values...)
	}
	for flag, key := range map[string]string{"admission-control-config-file": rke2Security, "audit-policy-file": rke2Audit} {
		if file := last(settings[key]); file != "" {
			p.setFlag(flag, file)
		}
	}
	for _, arg := range settings[rancherArg] {
		name, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		p.setFlag(strings.TrimRight(name, "+-"), value)
	}
	if product == "rke2" || product == "" && (slices.Contains(strings.Split(main, "/"), "rke2") || len(settings[rke2Mount]) > 0) {
		p.confineAsRKE2(settings)
	}
	return nil
}

func mergeRancher(settings map[string][]string, data []byte) error {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil || len(document.Content) == 0 {
		return err
	}
	pairs := document.Content[0].Content
	for i := 0; i+1 < len(pairs); i += 2 {
		key, extends := strings.CutSuffix(pairs[i].Value, "+")
		if !extends {
			delete(settings, key)
		}
		var values []string
		if pairs[i+1].Decode(&values) != nil {
			values = make([]string, 1)
			if err := pairs[i+1].Decode(&values[0]); err != nil && key == rancherArg {
				return err
			}
		}
		settings[key] = append(settings[key], values...)
	}
	return nil
}

// confineAsRKE2 builds the pod that RKE2 would. It mounts each file that a flag
// names, but not the files that such a file names in turn.
func (p *process) confineAsRKE2(settings map[string][]string) {
	p.pod, p.confined, p.mountAdvice = &core.PodSpec{HostNetwork: true}, true, "add its folder to "+rke2Mount
	p.mountSame(append(rootDirs(), cmp.Or(last(settings[rke2Data]), "/var/lib/rancher/rke2")+"/server")...)
	for _, value := range p.flags {
		if info, err := os.Stat(value); filepath.IsAbs(value) && (err != nil || !info.IsDir()) {
			p.mountSame(value)
		}
	}
	for _, extra := range settings[rke2Mount] {
		if parts := strings.Split(extra, ":"); len(parts) > 1 {
			p.mounts = append(p.mounts, mount{inside: parts[1], host: parts[0]})
		}
	}
	for _, env := range settings[rke2Env] {
		name, value, _ := strings.Cut(env, "=")
		p.env[name] = value
	}
}
