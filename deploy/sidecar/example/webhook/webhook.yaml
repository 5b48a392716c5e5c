# Stands for your webhook: supply its image, and the Secret token-webhook-tls with
# tls.crt, tls.key and ca.crt. Only the breakwater/sidecar labels are new.
apiVersion: v1
kind: Namespace
metadata:
  name: auth
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: Service
metadata:
  name: token-webhook
  labels:
    breakwater/sidecar: "true"
spec:
  selector:
    app.kubernetes.io/name: token-webhook
  ports:
  - {name: https, port: 443, targetPort: 8443}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: token-webhook
  labels:
    breakwater/sidecar: "true"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: token-webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: token-webhook
    spec:
      containers:
      - name: webhook
        image: localhost/your-webhook:dev
        ports:
        - {name: https, containerPort: 8443}
        readinessProbe:
          tcpSocket: {port: 8443}
        securityContext:
          runAsNonRoot: true
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
          seccompProfile:
            type: RuntimeDefault
        volumeMounts:
        - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
      - name: tls
        secret:
          secretName: token-webhook-tls
