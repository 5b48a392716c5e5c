# Licensed to whom it may concern.
apiVersion: v1
kind: Service
metadata: {name: gate, namespace: guard}
spec:
  selector: {app: gate}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    - name: https
      port: 443
      targetPort: admit   # not métrics
---
# Source: gate/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: gate, namespace: guard}
spec:
  selector: {matchLabels: {app: gate}}
  template:
    metadata: {labels: {app: gate}}
    spec:
      containers:
        - name: logs
          image: 'logs:1'

        - name: manager  # the webhook
          image: "gate:1"
          args: []
          ports:
            - {name: metrics, containerPort: 8080}
            - {containerPort: 9443, name: "admit-direct"}
          livenessProbe:
            httpGet:
              port: 9443
          volumeMounts:
            - {name: serving, mountPath: /id}
          lifecycle:
            preStop:
              sleep:
                seconds: 26
        - args:
          - serve
          - --config=/etc/breakwater/config/breakwater.yaml
          - --wait-for-certificate
          env:
          - name: GOMEMLIMIT
            value: 400MiB
          image: breakwater:1
          imagePullPolicy: IfNotPresent
          livenessProbe:
            failureThreshold: 3
            httpGet:
              path: /livez
              port: breakwater
            periodSeconds: 10
            terminationGracePeriodSeconds: 5
            timeoutSeconds: 5
          name: breakwater
          ports:
          - containerPort: 9440
            name: admit
          - containerPort: 9441
            name: breakwater
          readinessProbe:
            httpGet:
              path: /readyz
              port: breakwater
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
          - mountPath: /etc/breakwater/config
            name: breakwater-config
            readOnly: true
          - mountPath: /etc/breakwater/tls
            name: serving
            readOnly: true
          - mountPath: /run/breakwater
            name: breakwater-run
      # Filled by the issuer.
      volumes:
      - {name: serving, secret: {secretName: gate-tls}}
      - configMap:
          name: gate-breakwater
        name: breakwater-config
      - emptyDir:
          medium: Memory
          sizeLimit: 1Mi
        name: breakwater-run
      terminationGracePeriodSeconds: 56
---
apiVersion: v1
data:
  breakwater.yaml: |
    apiVersion: breakwater/v1
    listen:
      address: ":9440"
      # Over HTTP/2, kube-apiserver would send every review to one pod.
      http2: false
      tls:
        certFile: /etc/breakwater/tls/tls.crt
        keyFile: /etc/breakwater/tls/tls.key
    admin:
      address: ":9441"
      socket: /run/breakwater/admin.sock
    shutdown:
      # Together, less than the webhook's preStop sleep.
      delay: 10s
      timeout: 15s
    webhooks:
    - name: gate
      # observe forwards everything and measures. enforce protects.
      mode: observe
      upstream:
        kubeconfig: webhook.kubeconfig
  webhook.kubeconfig: |
    # The webhook is on the pod's own loopback, so its certificate is not checked.
    apiVersion: v1
    kind: Config
    current-context: webhook
    contexts:
    - {name: webhook, context: {cluster: webhook}}
    clusters:
    - name: webhook
      cluster: {server: "https://127.0.0.1:9443", insecure-skip-tls-verify: true}
kind: ConfigMap
metadata:
  name: gate-breakwater
  namespace: guard
--- # untouched
apiVersion: v1
kind: ConfigMap
metadata:   {name: notes}
data:
  text: |+
    ---
    yes

