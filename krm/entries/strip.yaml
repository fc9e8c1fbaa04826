# Keeps the keys that commonLabels injects out of immutable fields. List it last under `transformers:`.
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
