apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: localhost/gate:1
          args: [--tls-cert-file=/pki/server.pem, --tls-private-key-file=/pki/server-key.pem]
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: admission, containerPort: {{ .Values.port }}}
          readinessProbe:
            httpGet: {port: admission, scheme: HTTPS}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: database, mountPath: /database}
            - {name: identity, mountPath: /pki}
      volumes:
        - {name: database, secret: {secretName: database}}
        - {name: identity, secret: {secretName: identity, defaultMode: 256}}
