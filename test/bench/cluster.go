package main

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
	"github.com/breakwater/breakwater/test/worlds"
)

const (
	configMaps = "/api/v1/namespaces/default/configmaps"
	// sentinel is an admission webhook that always fails. It is registered with the
	// others, so once it fails a create they are all in force.
	sentinel = "sentinel"
)

// startCluster starts one kube-apiserver, which sends each trial's reviews to that
// trial: access reviews by their namespace, creates by a label, and logins by a signpost.
func (r *rig) startCluster(trials []*trial, tokenTTL time.Duration) (*kube.Cluster, error) {
	signpost := r.startSignpost(trials)
	dir := filepath.Join(r.dir, "cluster")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	authorizers, err := authorizationConfig(dir, trials)
	err = errors.Join(err, harness.Files{"ca.crt": r.ca.PEM, "authorization.yaml": authorizers}.Write(dir),
		kube.Kubeconfig{Server: signpost, CAFile: "ca.crt"}.Write(filepath.Join(dir, "tokens.kubeconfig")))
	if err != nil {
		return nil, err
	}
	c, err := kube.Start(r.ctx, dir,
		"--authentication-token-webhook-config-file="+filepath.Join(dir, "tokens.kubeconfig"),
		"--authentication-token-webhook-cache-ttl="+tokenTTL.String(),
		"--authorization-config="+filepath.Join(dir, "authorization.yaml"),
		// Nothing in kube-apiserver may queue or shed: it would smooth a burst, and
		// let one trial fail another.
		"--enable-priority-and-fairness=false", "--max-requests-inflight=0", "--max-mutating-requests-inflight=0",
		"--http2-max-streams-per-connection=20000", kube.KeepConnections)
	if err != nil {
		return nil, err
	}
	r.later(c.Stop)
	return c, r.register(c, signpost, trials)
}

// A trial's tag is in each of its tokens. Eight characters keep a JWT's signature valid base64.
var tagPattern = regexp.MustCompile(`qztr\d{4}`)

func newTag(n int) string { return fmt.Sprintf("qztr%04d", n) }

// startSignpost starts kube-apiserver's one token webhook, which answers with a 307 to
// the token's trial. So kube-apiserver's own client calls each contender, and meets
// its resets, refusals and HTTP version at first hand.
func (r *rig) startSignpost(trials []*trial) (url string) {
	byTag := map[string]*trial{}
	for _, t := range trials {
		byTag[t.tag] = t
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body) // What is unreadable names no trial.
		// The port of a trial that has ended may be another program's by now.
		if t := byTag[string(tagPattern.Find(body))]; t != nil && !t.ended.Load() {
			http.Redirect(w, req, t.url+"/?"+req.URL.RawQuery, http.StatusTemporaryRedirect)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{Certificates: []tls.Certificate{r.ca.Server().TLS()}, MinVersion: tls.VersionTLS12}
	// One connection must take any burst, or the handshakes would smooth it.
	server.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 20_000}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	r.later(server.Close)
	return server.URL
}

// authorizationConfig puts RBAC first. It grants what logins and creates need, and
// has no opinion on the trials' own namespaces.
func authorizationConfig(dir string, trials []*trial) ([]byte, error) {
	config := []byte("apiVersion: apiserver.config.k8s.io/v1\nkind: AuthorizationConfiguration\nauthorizers:\n- {type: RBAC, name: rbac}\n")
	for _, t := range trials {
		if t.Kind != worlds.Access {
			continue
		}
		kubeconfig := filepath.Join(dir, t.tag+".kubeconfig")
		if err := (kube.Kubeconfig{Server: t.url, CAFile: "ca.crt"}).Write(kubeconfig); err != nil {
			return nil, err
		}
		config = fmt.Appendf(config, `- type: Webhook
  name: %[1]s
  webhook:
    timeout: %[2]s
    failurePolicy: NoOpinion
    subjectAccessReviewVersion: v1
    matchConditionSubjectAccessReviewVersion: v1
    matchConditions: [{expression: "has(request.resourceAttributes) && request.resourceAttributes.namespace == '%[1]s'"}]
    connectionInfo: {type: KubeConfigFile, kubeConfigFile: %[3]q}
`, t.tag, t.CallTimeout(), kubeconfig)
	}
	return config, nil
}

// register lets anyone create ConfigMaps, and adds the admission webhooks.
func (r *rig) register(c *kube.Cluster, failing string, trials []*trial) error {
	webhooks := []string{r.admissionWebhook(sentinel, failing, worlds.World{Kind: worlds.Admission})}
	for _, t := range trials {
		if t.Kind == worlds.Admission {
			for _, path := range t.Paths() {
				webhooks = append(webhooks, r.admissionWebhook(t.label(path), t.url+path, t.World))
			}
		}
	}
	client, err := c.NewClient()
	if err != nil {
		return err
	}
	defer client.Close()
	for path, object := range map[string]string{
		"rbac.authorization.k8s.io/v1/clusterroles": `"rules":[{"apiGroups":[""],"resources":["configmaps"],"verbs":["create"]}]`,
		"rbac.authorization.k8s.io/v1/clusterrolebindings": `"roleRef":{"kind":"ClusterRole","name":"bench"},
			"subjects":[{"kind":"Group","name":"system:authenticated"}]`,
		"admissionregistration.k8s.io/v1/validatingwebhookconfigurations": `"webhooks":[` + strings.Join(webhooks, ",") + `]`,
	} {
		if _, err := client.Do(r.ctx, c.AdminToken, http.MethodPost, "/apis/"+path, []byte(`{"metadata":{"name":"bench"},`+object+`}`)); err != nil {
			return fmt.Errorf("create in %s: %w", path, err)
		}
	}
	if !harness.Poll(harness.Patience, func() bool {
		_, err = client.As("anyone").Do(r.ctx, c.AdminToken, http.MethodPost, configMaps, configMap("probe", sentinel))
		return err != nil && strings.Contains(err.Error(), "failed calling webhook")
	}) {
		return errors.Join(errors.New("the admission webhooks never came into force"), err)
	}
	return nil
}

func (r *rig) admissionWebhook(label, url string, w worlds.World) string {
	failurePolicy := "Fail"
	if w.FailOpen {
		failurePolicy = "Ignore"
	}
	return fmt.Sprintf(`{"name":"%[1]s.example.com","admissionReviewVersions":["v1"],"sideEffects":"None",
		"timeoutSeconds":%[2]v,"failurePolicy":%[3]q,"objectSelector":{"matchLabels":{"hook":%[1]q}},
		"rules":[{"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE"],"resources":["configmaps"]}],
		"clientConfig":{"url":%[4]q,"caBundle":%[5]q}}`,
		label, w.CallTimeout().Seconds(), failurePolicy, url, base64.StdEncoding.EncodeToString(r.ca.PEM))
}

// configMap is an object that only the webhook of this label is asked about.
func configMap(name, label string) []byte {
	return fmt.Appendf(nil, `{"metadata":{"generateName":"%s-","labels":{"hook":%q}}}`, name, label)
}
