# Helm 4 takes a post-renderer only as a plugin. This one runs the breakwater on PATH.
apiVersion: v1
type: postrenderer/v1
name: breakwater
version: 1.0.0
runtime: subprocess
runtimeConfig:
  platformCommand:
  - command: breakwater
