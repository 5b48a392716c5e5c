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
  dnsPolicy: ClusterFirstWithHostNet
  automountServiceAccountToken: false
  enableServiceLinks: false
  # No admission plugin turns the class into a number for a static pod.
  priorityClassName: system-node-critical
  priority: 2000001000
  # Longer than shutdown.delay plus shutdown.timeout.
  terminationGracePeriodSeconds: 80
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  containers:
  - name: breakwater
    image: "registry.example/breakwater:1"
    imagePullPolicy: IfNotPresent
    args:
    - serve
    - --config=@DIR@/out/proxy/breakwater.yaml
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
    volumeMounts:
    - name: config
      mountPath: @DIR@/out/proxy
      readOnly: true
    - name: state
      mountPath: @DIR@/out/state
    # The node's CA roots, as kube-apiserver has them.
    - name: ca-roots-0
      mountPath: /etc/ssl/certs
      readOnly: true
    - name: ca-roots-1
      mountPath: /etc/ca-certificates
      readOnly: true
    - name: ca-roots-2
      mountPath: /usr/share/ca-certificates
      readOnly: true
    - name: ca-roots-3
      mountPath: /usr/local/share/ca-certificates
      readOnly: true
  # Folders, since a mounted file would not follow a rename.
  volumes:
  - name: config
    hostPath:
      path: @DIR@/out/proxy
      type: Directory
  - name: state
    hostPath:
      path: @DIR@/out/state
      type: Directory
  - name: ca-roots-0
    hostPath:
      path: /etc/ssl/certs
      type: Directory
  - name: ca-roots-1
    hostPath:
      path: /etc/ca-certificates
      type: Directory
  - name: ca-roots-2
    hostPath:
      path: /usr/share/ca-certificates
      type: Directory
  - name: ca-roots-3
    hostPath:
      path: /usr/local/share/ca-certificates
      type: Directory
