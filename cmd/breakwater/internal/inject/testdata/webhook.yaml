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
            - {containerPort: 9443, name: admit}
          livenessProbe:
            httpGet:
              port: admit
          volumeMounts:
            - {name: serving, mountPath: /id}
      # Filled by the issuer.
      volumes:
      - {name: serving, secret: {secretName: gate-tls}}
--- # untouched
apiVersion: v1
kind: ConfigMap
metadata:   {name: notes}
data:
  text: |+
    ---
    yes

