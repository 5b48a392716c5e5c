package doctor

import (
	"encoding/json"
	"fmt"
	"testing"

	admission "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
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
