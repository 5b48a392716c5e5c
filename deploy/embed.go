// Package deploy holds the manifests, so that `breakwater init` writes the very
// files that are kept here. It is not a stable API.
package deploy

import "embed"

// Files are valid as they stand; init only replaces their example values.
//
//go:embed static-pod systemd sidecar/component sidecar/example/breakwater.yaml
var Files embed.FS
