package doctor

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	admission "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/yaml"
)

func TestADryRunMatchesTheWebhooksRules(t *testing.T) {
	for text, want := range map[string]string{
		`[{apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"]}]`:                   "CREATE /v1, Kind=Pod",
		`[{apiGroups: [apps], resources: ["*"], operations: [DELETE]}]`:                                     "DELETE apps/v1, Kind=Deployment",
		`[{apiGroups: [a.io], resources: [policies]}, {apiGroups: [""], resources: [nodes, secrets]}]`:      "CREATE /v1, Kind=Secret",
		`[{apiGroups: [a.io], apiVersions: [v2], resources: [policies/status], operations: [UPDATE]}]`:      "UPDATE a.io/v2, Kind=Policy",
		`[{apiGroups: [serving.knative.dev], apiVersions: [v1], resources: [services], operations: ["*"]}]`: "CREATE serving.knative.dev/v1, Kind=Service",
	} {
		var rules []registration.RuleWithOperations
		if err := yaml.Unmarshal([]byte(text), &rules); err != nil {
			t.Fatal(err)
		}
		var sent admission.AdmissionReview
		if err := json.Unmarshal(sample("admission", subjectOf(rules)), &sent); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(sent.Request.Operation, " ", sent.Request.Kind.String()); got != want || !*sent.Request.DryRun {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestEachImitationIsAnObjectOfItsKind(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := errors.Join(core.AddToScheme(scheme), apps.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for _, imitation := range imitations {
		group, kind, _ := strings.Cut(imitation, "/")
		var sent admission.AdmissionReview
		if err := json.Unmarshal(sample("admission", dryRun{Group: group, Version: "v1", Kind: kind, Operation: registration.Update}), &sent); err != nil {
			t.Fatal(imitation, err)
		}
		for _, object := range [][]byte{sent.Request.Object.Raw, sent.Request.OldObject.Raw} {
			if _, _, err := decoder.Decode(object, nil, nil); err != nil {
				t.Errorf("%s: %v in %s", imitation, err, object)
			}
		}
	}
}
