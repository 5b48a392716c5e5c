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
  files: [breakwater.yaml]
  options:
    # An edit is a reload, which keeps the cache. A new name would restart the pods.
    disableNameSuffixHash: true

images:
- name: localhost/breakwater
  # Add newName for the registry you pushed it to.
  newTag: dev
