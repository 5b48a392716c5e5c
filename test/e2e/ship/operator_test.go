package ship

import (
	"reflect"
	"testing"
)

// ruleGroups is an alert file, less its layout.
type ruleGroups struct {
	Groups []struct {
		Name  string
		Rules []struct {
			Alert, Expr, For    string
			Labels, Annotations map[string]string
		}
	}
}

func TestPrometheusRuleHoldsTheSameAlerts(t *testing.T) {
	t.Parallel()
	source := decode[ruleGroups](t, read(t, inCheckout(t, "deploy/monitoring/alerts.yaml")))
	made := decode[struct{ Spec ruleGroups }](t, read(t, inCheckout(t, "deploy/monitoring/prometheusrule.yaml")))
	if len(source.Groups) == 0 || !reflect.DeepEqual(made.Spec, source) {
		t.Error("prometheusrule.yaml differs from alerts.yaml; run deploy/monitoring/prometheusrule.sh")
	}
}
