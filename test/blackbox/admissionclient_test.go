package blackbox

import (
	"context"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/breakwater/breakwater/test/internal/harness"
)

// admissionTimeout is the registered timeoutSeconds.
const admissionTimeout = 4

// admissionClient is kube-apiserver's mutating admission plugin, with one
// webhook registered for everything.
type admissionClient struct{ plugin *mutating.Plugin }

func newAdmissionClient(t *testing.T, e endpoint, version string, policy registrationv1.FailurePolicyType) admissionClient {
	t.Helper()
	everything := []string{"*"}
	clientset := fake.NewSimpleClientset(&registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "test"},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name:         "test.example.com",
			ClientConfig: registrationv1.WebhookClientConfig{URL: &e.url, CABundle: e.ca.PEM},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.OperationAll},
				Rule:       registrationv1.Rule{APIGroups: everything, APIVersions: everything, Resources: everything},
			}},
			NamespaceSelector:       &metav1.LabelSelector{},
			ObjectSelector:          &metav1.LabelSelector{},
			FailurePolicy:           &policy,
			TimeoutSeconds:          new(int32(admissionTimeout)),
			AdmissionReviewVersions: []string{version},
		}},
	})
	factory := informers.NewSharedInformerFactory(clientset, 0)
	plugin, err := mutating.NewMutatingWebhook(nil)
	check(t, err)
	plugin.SetExternalKubeClientSet(clientset)
	plugin.SetExternalKubeInformerFactory(factory)
	check(t, plugin.ValidateInitialization())
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	harness.Eventually(t, "the plugin has read its configuration", plugin.WaitForReady)
	return admissionClient{plugin}
}

// create puts a new ConfigMap through admission and returns what came of it.
func (c admissionClient) create() (*corev1.ConfigMap, error) {
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings", Namespace: "default"}}
	attributes := admission.NewAttributesRecord(object, nil, corev1.SchemeGroupVersion.WithKind("ConfigMap"),
		object.Namespace, object.Name, corev1.SchemeGroupVersion.WithResource("configmaps"), "",
		admission.Create, &metav1.CreateOptions{}, false, &user.DefaultInfo{Name: "alice"})
	return object, c.plugin.Admit(context.Background(), attributes, admission.NewObjectInterfacesFromScheme(scheme.Scheme))
}
