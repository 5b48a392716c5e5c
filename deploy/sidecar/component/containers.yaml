# The name https moves from the webhook's port to Breakwater's. A Service looks
# the name up in each pod, so old and new pods both serve during the rollout.
- op: test
  path: /spec/template/spec/containers/0/ports/0/name
  value: https
- op: replace
  path: /spec/template/spec/containers/0/ports/0/name
  value: https-direct

# The webhook gets its SIGTERM only after shutdown.delay plus shutdown.timeout.
# This replaces any lifecycle hooks that it had.
- op: add
  path: /spec/template/spec/containers/0/lifecycle
  value:
    preStop:
      sleep: {seconds: 26}

# An ordinary container: a native sidecar would be stopped after the webhook.
- op: add
  path: /spec/template/spec/containers/-
  value:
    name: breakwater
    image: "localhost/breakwater:dev"
    imagePullPolicy: IfNotPresent
    args:
    - serve
    - --config=/etc/breakwater/config/breakwater.yaml
    - --wait-for-certificate
    - --wait-for-webhook
    env:
    - name: GOMEMLIMIT
      value: 400MiB
    ports:
    - {name: https, containerPort: 9440}
    - {name: breakwater, containerPort: 9441}
    resources:
      requests:
        cpu: 100m
        memory: 128Mi
      limits:
        memory: 512Mi
    # No runAsUser: the image's is numeric, and OpenShift assigns its own.
    securityContext:
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]
      seccompProfile:
        type: RuntimeDefault
    livenessProbe:
      httpGet: {port: breakwater, path: /livez}
      # A slow start on a busy node is no reason to start again. The pod is unready meanwhile.
      initialDelaySeconds: 60
      periodSeconds: 10
      timeoutSeconds: 5
      failureThreshold: 3
      terminationGracePeriodSeconds: 5
    readinessProbe:
      httpGet: {port: breakwater, path: /readyz}
      periodSeconds: 2
      timeoutSeconds: 5
    volumeMounts:
    - {name: breakwater-config, mountPath: /etc/breakwater/config, readOnly: true}
    - {name: tls, mountPath: /etc/breakwater/tls, readOnly: true}
    - {name: breakwater-run, mountPath: /run/breakwater}
