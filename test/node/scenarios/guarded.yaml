# The user "load" may create ConfigMaps in this namespace, if the webhook admits them.
apiVersion: v1
kind: Namespace
metadata:
  name: guarded
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: load, namespace: guarded}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: load}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: checker
webhooks:
- name: checker.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: 30
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: guarded}
  rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
  clientConfig:
    service: {namespace: default, name: checker, path: /validate}
    caBundle: CA_BUNDLE
