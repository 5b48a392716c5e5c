package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
)

const (
	configMaps = "/api/v1/namespaces/default/configmaps"
	// sentinel is an admission webhook that always fails. It is registered
	// with the others, so once it fails a create they are all in force.
	sentinel = "sentinel"
)

// cluster is one kube-apiserver that sends each trial's reviews to that trial:
// access reviews by their namespace, creates by a label, and logins by a signpost.
type cluster struct {
	*kube.Cluster
	signpost *signpost
}

func startCluster(ctx context.Context, dir string, ca *certs.CA, trials []*trial) (*cluster, error) {
	c := &cluster{signpost: startSignpost(ca, trials)}
	authentication, authorization := filepath.Join(dir, "tokens.kubeconfig"), filepath.Join(dir, "authorization.yaml")
	authorizers, err := authorizationConfig(dir, trials)
	err = errors.Join(err,
		harness.Files{"ca.crt": ca.PEM, "authorization.yaml": authorizers}.Write(dir),
		kube.Kubeconfig{Server: c.signpost.URL, CAFile: "ca.crt"}.Write(authentication))
	if err == nil {
		c.Cluster, err = kube.Start(ctx, dir,
			"--authentication-token-webhook-config-file="+authentication, "--authentication-token-webhook-cache-ttl=2s",
			"--authorization-config="+authorization,
			// Nothing in kube-apiserver may queue or shed: it would smooth a burst, and
			// let one trial fail another.
			"--enable-priority-and-fairness=false", "--max-requests-inflight=0", "--max-mutating-requests-inflight=0",
			"--http2-max-streams-per-connection=20000", kube.KeepConnections)
	}
	if err == nil {
		err = c.register(ctx, ca, trials)
	}
	if err != nil {
		c.stop()
		return nil, err
	}
	return c, nil
}

func (c *cluster) stop() {
	if c.Cluster != nil {
		c.Stop()
	}
	c.signpost.Close()
}

// authorizationConfig puts RBAC first. It grants what logins and creates need,
// and has no opinion on the trials' own namespaces.
func authorizationConfig(dir string, trials []*trial) ([]byte, error) {
	config := []byte("apiVersion: apiserver.config.k8s.io/v1\nkind: AuthorizationConfiguration\nauthorizers:\n- {type: RBAC, name: rbac}\n")
	for _, t := range trials {
		if t.kind != accessReviews {
			continue
		}
		kubeconfig := filepath.Join(dir, t.id+".kubeconfig")
		if err := (kube.Kubeconfig{Server: t.url, CAFile: "ca.crt"}).Write(kubeconfig); err != nil {
			return nil, err
		}
		config = fmt.Appendf(config, `- type: Webhook
  name: %[1]s
  webhook:
    timeout: %[2]s
    failurePolicy: %[3]s
    subjectAccessReviewVersion: v1
    matchConditionSubjectAccessReviewVersion: v1
    matchConditions: [{expression: "has(request.resourceAttributes) && request.resourceAttributes.namespace == '%[1]s'"}]
    connectionInfo: {type: KubeConfigFile, kubeConfigFile: %[4]q}
`, t.id, cmp.Or(t.timeout, 30*time.Second), cmp.Or(t.failurePolicy, "NoOpinion"), kubeconfig)
	}
	return config, nil
}

// register lets anyone create ConfigMaps, and adds the admission webhooks.
func (c *cluster) register(ctx context.Context, ca *certs.CA, trials []*trial) error {
	var webhooks []string
	add := func(name, url string, timeout time.Duration, failurePolicy string) {
		webhooks = append(webhooks, fmt.Sprintf(`{"name":"%[1]s.example.com","admissionReviewVersions":["v1"],"sideEffects":"None",
			"timeoutSeconds":%[2]v,"failurePolicy":%[3]q,"objectSelector":{"matchLabels":{"hook":%[1]q}},
			"rules":[{"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE"],"resources":["configmaps"]}],
			"clientConfig":{"url":%[4]q,"caBundle":%[5]q}}`,
			name, cmp.Or(timeout, 10*time.Second).Seconds(), cmp.Or(failurePolicy, "Fail"), url, base64.StdEncoding.EncodeToString(ca.PEM)))
	}
	add(sentinel, c.signpost.URL, 0, "")
	for _, t := range trials {
		if t.kind == creates {
			for _, path := range t.admissionPaths() {
				add(t.id+"-"+path, t.url+"/"+path, t.timeout, t.failurePolicy)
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
		"rbac.authorization.k8s.io/v1/clusterrolebindings": `"roleRef":{"kind":"ClusterRole","name":"ordinary"},
			"subjects":[{"kind":"Group","name":"system:authenticated"}]`,
		"admissionregistration.k8s.io/v1/validatingwebhookconfigurations": `"webhooks":[` + strings.Join(webhooks, ",") + `]`,
	} {
		if _, err := client.Do(ctx, c.AdminToken, http.MethodPost, "/apis/"+path, []byte(`{"metadata":{"name":"ordinary"},`+object+`}`)); err != nil {
			return fmt.Errorf("create in %s: %w", path, err)
		}
	}
	if !harness.Poll(harness.Patience, func() bool {
		_, err = client.As("anyone").Do(ctx, c.AdminToken, http.MethodPost, configMaps, configMap("probe", sentinel))
		return err != nil && strings.Contains(err.Error(), "failed calling webhook")
	}) {
		return errors.Join(errors.New("the admission webhooks never came into force"), err)
	}
	return nil
}

// configMap is an object that only the webhook of this label is asked about.
func configMap(name, hook string) []byte {
	return fmt.Appendf(nil, `{"metadata":{"generateName":"%s-","labels":{"hook":%q}}}`, name, hook)
}
