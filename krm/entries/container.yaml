# For the image that krm/Dockerfile builds. A container sees no files, so the baseline is written here.
apiVersion: selector-guard.dev/v1alpha1
kind: SelectorGuard
metadata:
  name: stable-selectors
  annotations:
    config.kubernetes.io/function: |
      container:
        image: selector-guard:0.1.0
spec:
  pins:
    - kind: Deployment
      name: web
      selector:
        matchLabels:
          app: web
