apiVersion: apps/v1
kind: Deployment
metadata:
  name: chosen-by-label
spec:
  template:
    spec:
      # The webhook's preStop sleep, then the usual 30 seconds for it to stop.
      terminationGracePeriodSeconds: 56
      volumes:
      - name: breakwater-config
        configMap:
          name: breakwater
      - name: breakwater-run
        emptyDir:
          medium: Memory
          sizeLimit: 1Mi
