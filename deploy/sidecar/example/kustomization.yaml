# A token webhook with Breakwater added. webhook/ stands for what you run today.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: auth

resources:
- webhook
- networkpolicy.yaml

components:
- ../component

configMapGenerator:
- name: breakwater
  behavior: replace
  files: [breakwater.yaml]
  options:
    disableNameSuffixHash: true

images:
- name: localhost/breakwater
  # Add newName for the registry you pushed it to.
  newTag: dev
