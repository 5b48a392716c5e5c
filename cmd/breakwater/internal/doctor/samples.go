package doctor

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	admissionregistration "k8s.io/api/admissionregistration/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/breakwater/breakwater/proxy/review"
)

// The trial reviews have every field that kube-apiserver always sends, since real
// webhooks take those for granted: k8s-keystone-auth crashes on a user with no groups.
const (
	sampleName      = "breakwater-doctor"
	sampleImageName = "registry.invalid/breakwater-doctor:1"
	samplePod       = `{"containers":[{"name":"main","image":"` + sampleImageName + `","resources":{},"imagePullPolicy":"IfNotPresent"}],"restartPolicy":"Always","serviceAccountName":"default","securityContext":{}}`
)

func sampleAccess(version review.APIVersion) []byte {
	groups := "groups"
	if version == review.AccessV1beta1 {
		groups = "group"
	}
	return fmt.Appendf(nil, `{"kind":"SubjectAccessReview","apiVersion":%q,"metadata":{},"spec":{`+
		`"resourceAttributes":{"namespace":%[2]q,"verb":"get","version":"v1","resource":"secrets","name":%[2]q},`+
		`"user":%[2]q,%[3]q:["system:authenticated"],"uid":%[2]q},"status":{"allowed":false}}`, version, sampleName, groups)
}

func sampleImage(version review.APIVersion) []byte {
	return fmt.Appendf(nil, `{"kind":"ImageReview","apiVersion":%q,"metadata":{},"spec":{"containers":[{"image":%q}],"namespace":"default"},"status":{"allowed":false}}`, version, sampleImageName)
}

// admissionSample is an AdmissionReview's body, and what it is about.
type admissionSample struct {
	body []byte
	uid  types.UID
	kind string
	// guessed means that the webhook may never be sent such an object.
	guessed bool
}

// sampleObjects give the kind of each resource that we can imitate, and what follows its metadata.
func sampleObjects() map[string][2]string {
	workload := `,"spec":{"selector":{"matchLabels":{"app":"doctor"}},"template":{"metadata":{"labels":{"app":"doctor"}},"spec":` + samplePod + `}}`
	return map[string][2]string{
		"pods":         {"Pod", `,"spec":` + samplePod + `,"status":{}`},
		"configmaps":   {"ConfigMap", `,"data":{"key":"value"}`},
		"secrets":      {"Secret", `,"type":"Opaque"`},
		"namespaces":   {"Namespace", `,"spec":{},"status":{"phase":"Active"}`},
		"services":     {"Service", `,"spec":{"type":"ClusterIP","ports":[{"protocol":"TCP","port":80,"targetPort":80}]}`},
		"deployments":  {"Deployment", workload},
		"statefulsets": {"StatefulSet", workload},
		"daemonsets":   {"DaemonSet", workload},
	}
}

// subjectOf picks what to ask about from a webhook's rules, preferring an object that we can imitate.
func subjectOf(rules []admissionregistration.RuleWithOperations) (resource meta.GroupVersionResource, operation admissionregistration.OperationType) {
	resource, operation = meta.GroupVersionResource{Version: "v1", Resource: "pods"}, admissionregistration.Create
	concrete := func(values []string, fallback string) string {
		if len(values) == 0 || slices.Contains(values, "*") || slices.Contains(values, fallback) {
			return fallback
		}
		return values[0]
	}
	for _, rule := range slices.Backward(rules) {
		var operations []string
		for _, o := range rule.Operations {
			operations = append(operations, string(o))
		}
		for _, name := range slices.Backward(rule.Resources) {
			name, _, _ = strings.Cut(name, "/")
			resource = meta.GroupVersionResource{Group: concrete(rule.APIGroups, ""), Version: concrete(rule.APIVersions, "v1"), Resource: concrete([]string{name}, "pods")}
			operation = admissionregistration.OperationType(concrete(operations, string(admissionregistration.Create)))
			if known := sampleObjects()[resource.Resource]; known[0] != "" {
				if strings.Contains(known[1], `"template"`) {
					resource.Group = "apps"
				}
				return resource, operation
			}
		}
	}
	return resource, operation
}

func sampleAdmission(c caller) admissionSample {
	var rules []admissionregistration.RuleWithOperations
	if c.Registration != nil {
		rules = c.Registration.Rules
	}
	resource, operation := subjectOf(rules)
	known, ok := sampleObjects()[resource.Resource]
	if !ok {
		singular := strings.TrimSuffix(strings.Replace(resource.Resource+"$", "ies$", "y$", 1), "$")
		singular = strings.TrimSuffix(singular, "s") + " "
		known = [2]string{strings.TrimSpace(strings.ToUpper(singular[:1]) + singular[1:]), `,"spec":{}`}
	}
	id := make([]byte, 16)
	_, _ = rand.Read(id) // It never fails.
	s := admissionSample{uid: types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])), kind: known[0], guessed: !ok || c.Registration == nil}

	namespace := `"namespace":"default",`
	if s.kind == "Namespace" {
		namespace = ""
	}
	object := fmt.Sprintf(`{"kind":%q,"apiVersion":%q,"metadata":{%s"name":%q,"labels":{"app":"doctor"}}%s}`,
		s.kind, strings.TrimPrefix(resource.Group+"/"+resource.Version, "/"), namespace, sampleName, known[1])
	current, old, options := object, "null", "CreateOptions"
	switch operation {
	case admissionregistration.Update:
		old, options = object, "UpdateOptions"
	case admissionregistration.Delete:
		current, old, options = "null", object, "DeleteOptions"
	default:
	}
	groupVersion := fmt.Sprintf(`"group":%q,"version":%q`, resource.Group, resource.Version)
	kind, plural := fmt.Sprintf(`{%s,"kind":%q}`, groupVersion, s.kind), fmt.Sprintf(`{%s,"resource":%q}`, groupVersion, resource.Resource)
	s.body = fmt.Appendf(nil, `{"kind":"AdmissionReview","apiVersion":%q,"request":{"uid":%q,"kind":%s,"resource":%s,"requestKind":%[3]s,"requestResource":%[4]s,`+
		`"name":%[5]q,%[6]s"operation":%[7]q,"userInfo":{"username":%[5]q,"groups":["system:authenticated"]},"object":%[8]s,"oldObject":%[9]s,`+
		`"dryRun":true,"options":{"kind":%[10]q,"apiVersion":"meta.k8s.io/v1","dryRun":["All"]}}}`,
		c.Version, s.uid, kind, plural, sampleName, namespace, operation, current, old, options)
	return s
}
