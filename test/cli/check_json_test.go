package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/harness"
)

type finding struct {
	File         string
	Line, Column int
	Key, Message string
}

type checkOutput struct {
	Valid              bool
	Fingerprint        string
	Problems, Warnings []finding
}

// checkJSON also holds that the exit code is the one that text output gives.
func checkJSON(t *testing.T, code int, args ...string) checkOutput {
	t.Helper()
	args = append([]string{"check", "--config"}, args...)
	expect(t, run(t, "", args...), code)
	result := run(t, "", append(args, "-o", "json")...)
	expect(t, result, code)
	var output checkOutput
	if err := json.Unmarshal([]byte(result.Stdout), &output); err != nil || output.Problems == nil || output.Warnings == nil {
		t.Fatalf("want JSON with both lists: %v\n%s", err, result.Stdout)
	}
	return output
}

func wantFindings(t *testing.T, got []finding, want ...finding) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if strings.Contains(got[i].Message, want[i].Message) {
			got[i].Message = want[i].Message
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestCheckJSONPlacesEveryProblem(t *testing.T) {
	t.Parallel()
	file := configFile(t, "webhooks:\n- upstream: {url: 'https://a:"+marker+"@b'}\n  deadline: 3\n  cahce: {}\n", nil)
	wantFindings(t, checkJSON(t, 1, file).Problems,
		finding{file, 2, 19, "webhooks[0].upstream.url", "password"},
		finding{file, 3, 13, "webhooks[0].deadline", "no unit"},
		finding{file, 4, 3, "webhooks[0]", "did you mean cache?"},
	)
	wantFindings(t, checkJSON(t, 1, file+".missing").Problems, finding{file + ".missing", 0, 0, "", "no such file"})
}

func TestCheckJSONPlacesEveryWarning(t *testing.T) {
	t.Parallel()
	file := configFile(t, "webhooks:\n- upstream: {kubeconfig: k}\n  cache: {allowTTL: 24h}\n",
		harness.Files{"k": kubeconfig("server: 'https://192.0.2.1:8443', insecure-skip-tls-verify: true", "")})
	output := checkJSON(t, 0, file)
	wantFindings(t, output.Warnings,
		finding{file, 3, 21, "webhooks[0].cache.allowTTL", "revoked"},
		finding{file, 2, 26, "webhooks[0].upstream.kubeconfig", "insecure-skip-tls-verify"},
	)
	if strict := checkJSON(t, 1, file, "--strict"); !strict.Valid || strict.Fingerprint == "" || strict.Fingerprint != output.Fingerprint {
		t.Errorf("with --strict: %+v", strict)
	}
}

func TestCheckJSONBlamesTheKeyThatNamesABadFile(t *testing.T) {
	t.Parallel()
	files := inputFiles(t)
	lines := strings.Split(string(files["config.yaml"]), "\n")
	for name, named := range configuredFiles {
		dir := shortDir(t)
		write(t, dir, files)
		if err := os.Remove(filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
		problems := checkJSON(t, 1, filepath.Join(dir, "config.yaml")).Problems
		if len(problems) != 1 || problems[0].Key != named.key || !strings.Contains(problems[0].Message, name) {
			t.Errorf("without %s: %+v, want one for %s", name, problems, named.key)
		} else if at := problems[0]; !strings.HasPrefix(name, "kube") && !strings.HasPrefix(lines[at.Line-1][at.Column-1:], name) {
			t.Errorf("%s is not at %d:%d", name, at.Line, at.Column)
		}
	}
}

func TestSchemaIsPrinted(t *testing.T) {
	t.Parallel()
	result := run(t, "", "schema")
	expect(t, result, 0, `"$schema": "http://json-schema.org/draft-07/schema#"`, `"default": "auto"`, `"additionalProperties": false`)
	if !json.Valid([]byte(result.Stdout)) {
		t.Errorf("not JSON:\n%s", result.Stdout)
	}
}
