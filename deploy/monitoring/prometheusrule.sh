#!/bin/sh
# Writes prometheusrule.yaml from alerts.yaml, for the Prometheus Operator.
set -eu
cd "$(dirname "$0")"
{
	cat <<END
# Made from alerts.yaml by prometheusrule.sh. Add the labels that your Prometheus's ruleSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: breakwater
spec:
END
	sed -e '/^ *#/d' -e '/^$/d' -e 's/^/  /' alerts.yaml
} >prometheusrule.yaml
