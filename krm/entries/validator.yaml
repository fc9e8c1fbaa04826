# Fails the build if a selector changed, and repairs nothing. List it under `validators:`.
apiVersion: selector-guard.dev/v1alpha1
kind: SelectorGuard
metadata:
  name: stable-selectors
  annotations:
    config.kubernetes.io/function: |
      exec:
        path: selector-guard
spec:
  baseline: [selectors.lock.yaml]
  validateOnly: true
