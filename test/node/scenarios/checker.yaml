# An admission webhook, as its own project might ship it.
apiVersion: v1
kind: Service
metadata:
  name: checker
spec:
  selector: {app: checker}
  ports:
  - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checker
spec:
  selector:
    matchLabels: {app: checker}
  template:
    metadata:
      labels: {app: checker}
    spec:
      containers:
      - name: webhook
        image: localhost/mock:guest
        args: [webhook, --tls-cert-file=/tls/tls.crt, --tls-key-file=/tls/tls.key]
        ports:
        - {name: https, containerPort: 8443}
        readinessProbe:
          tcpSocket: {port: https}
          periodSeconds: 3
          timeoutSeconds: 10
        volumeMounts:
        - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
      # Only root may read it, and the sidecar is not root.
      - name: tls
        secret: {secretName: checker-tls, defaultMode: 0400}
