apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-webhook
spec:
  selector: {app: {{ .Release.Name }}}
  ports:
    - name: metrics
      port: 8080
    - name: https
      port: 443
      targetPort: {{ .Values.port }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
spec:
  podSelector: {}
  ingress:
    - ports:
        - port: {{ .Values.port }}
