package apiserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
)

var (
	patchName = regexp.MustCompile(`^kube-apiserver[^.+]*(?:\+(json|merge|strategic))?.*\.(?:json|yaml)$`)
	// Our copy of kubeadm's pod has only the fields that matter here, and not all of
	// their items. So an operation on another field is passed over, and one that counts
	// items cannot be followed, unless it adds at the front.
	readField = regexp.MustCompile(`^/spec(/containers(/[^/]+)?)?($|/(command|args|env|volumeMounts|volumes|workingDir|hostNetwork|terminationGracePeriodSeconds|securityContext(/(runAs|fsGroup|supplemental|capabilities)\w*)?$))`)
	byIndex   = regexp.MustCompile(`/(command|volumes|volumeMounts)/\d`)
	atFront   = regexp.MustCompile(`/(command/1|volume\w+/0)$`)

	errByIndex = errors.New("it changes a list by position, which depends on kubeadm's version")
)

// applyPatches takes the files in order of name, as kubeadm does.
func applyPatches(pod *core.Pod, dir string) (*core.Pod, error) {
	document, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	err = filepath.WalkDir(dir+"/", func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("kubeadm's patches: %w", err)
		}
		name := patchName.FindStringSubmatch(entry.Name())
		if name == nil || entry.IsDir() {
			return nil
		}
		data, err := process.ReadText(file)
		if err != nil {
			return err
		}
		patches, err := process.Objects(file, data)
		for _, patch := range patches {
			document, err = applyPatch(document, patch.JSON, name[1])
			if errors.Is(err, errByIndex) {
				return fmt.Errorf("%s cannot be followed: %w; give the manifest that kubeadm made in place of its config", file, err)
			} else if err != nil {
				return process.Invalid(file, "patch for kube-apiserver's pod", err)
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	patched := &core.Pod{}
	if err := json.Unmarshal(document, patched); err != nil {
		return nil, process.Invalid(dir, "set of patches", err)
	}
	return patched, nil
}

func applyPatch(document, patch []byte, suffix string) ([]byte, error) {
	switch {
	case string(patch) == "null":
		return document, nil
	case suffix == "merge":
		return jsonpatch.MergePatch(document, patch)
	case suffix != "json":
		return strategicpatch.StrategicMergePatch(document, patch, core.Pod{})
	}
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, err
	}
	var followed jsonpatch.Patch
	for _, operation := range operations {
		path, _ := operation.Path() // With none, it is no field that we read.
		if operation.Kind() == "test" || !readField.MatchString(path) {
			continue
		}
		if byIndex.MatchString(path) && (operation.Kind() != "add" || !atFront.MatchString(path)) {
			return nil, errByIndex
		}
		followed = append(followed, operation)
	}
	return followed.Apply(document)
}
