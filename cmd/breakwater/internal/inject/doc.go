// Package inject adds the sidecar to a stream of Kubernetes manifests.
//
// It follows the Service to a workload and a container's port (target.go), refuses
// what a sidecar would break (obstacles.go) and finds the serving certificate
// (certificate.go). Then it adds the container and its ConfigMap (sidecar.go,
// settings.go) and leads the port's traffic to it (wiring.go).
//
// # Evidence
//
// A pod mounts many Secrets, and the wrong one breaks every review. A name counts
// as evidence only if each of its words is about serving TLS or is one of the
// webhook's own names: --webhook-cert-path and gate-tls do, and --redis-cert and
// db-tls do not. So an unknown word leads to a question, never to a guess. For a
// lone Secret, either its own name or its volume's will do. What manifests cannot
// show is checked by the sidecar, which stays unready until its certificate is for
// the Service and it has reached the webhook.
package inject
