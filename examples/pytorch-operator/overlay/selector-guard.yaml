apiVersion: selector-guard.dev/v1alpha1
kind: SelectorGuard
metadata:
  name: stable-selectors
  annotations:
    config.kubernetes.io/function: |
      exec:
        path: selector-guard
spec:
  strip:
    commonLabels: true
