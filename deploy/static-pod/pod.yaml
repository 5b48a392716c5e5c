# A static pod: the kubelet runs it with no API server, cluster DNS or pod network.
apiVersion: v1
kind: Pod
metadata:
  name: breakwater
  namespace: kube-system
  labels:
    app.kubernetes.io/name: breakwater
    tier: control-plane
spec:
  hostNetwork: true
  # ClusterFirstWithHostNet reaches a webhook by its Service name, while cluster DNS works.
  dnsPolicy: Default
  automountServiceAccountToken: false
  enableServiceLinks: false
  # No admission plugin turns the class into a number for a static pod.
  priorityClassName: system-node-critical
  priority: 2000001000
  # Longer than shutdown.delay plus shutdown.timeout.
  terminationGracePeriodSeconds: 40
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  containers:
  - name: breakwater
    image: "localhost/breakwater:dev"
    imagePullPolicy: IfNotPresent
    args:
    - serve
    - --config=/etc/breakwater/proxy/breakwater.yaml
    env:
    - name: GOMEMLIMIT
      value: 400MiB
    # No CPU limit: throttling would delay every login.
    resources:
      requests:
        cpu: 100m
        memory: 128Mi
      limits:
        memory: 512Mi
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]
    startupProbe:
      httpGet: {host: "127.0.0.1", port: 9441, path: /livez}
      periodSeconds: 1
      timeoutSeconds: 5
      failureThreshold: 60
    livenessProbe:
      httpGet: {host: "127.0.0.1", port: 9441, path: /livez}
      periodSeconds: 10
      timeoutSeconds: 5
      failureThreshold: 3
      # A wedged process has nothing to drain.
      terminationGracePeriodSeconds: 5
    readinessProbe:
      httpGet: {host: "127.0.0.1", port: 9441, path: /readyz}
      periodSeconds: 2
      timeoutSeconds: 5
    # The same paths as on the host, so that status and purge work from there.
    # The CA roots are the node's, as kube-apiserver has them.
    volumeMounts:
    - {name: config, mountPath: /etc/breakwater/proxy, readOnly: true}
    - {name: state, mountPath: /var/lib/breakwater}
    - {name: ca-roots, mountPath: /etc/ssl/certs, readOnly: true}
  # Folders, since a mounted file would not follow a rename.
  volumes:
  - {name: config, hostPath: {path: /etc/breakwater/proxy, type: Directory}}
  - {name: state, hostPath: {path: /var/lib/breakwater, type: Directory}}
  - {name: ca-roots, hostPath: {path: /etc/ssl/certs, type: Directory}}
