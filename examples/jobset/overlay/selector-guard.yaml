apiVersion: selector-guard.dev/v1alpha1
kind: SelectorGuard
metadata:
  name: stable-selectors
  annotations:
    config.kubernetes.io/function: |
      exec:
        path: selector-guard
spec:
  pins:
    - kind: Deployment
      name: jobset-controller-manager
      selector:
        matchLabels:
          control-plane: controller-manager
  proveRun: true
---
# Without --enable-exec, kustomize skips the function above and says nothing. This patch then fails the build,
# because the ConfigMap that it deletes is one that the function adds.
apiVersion: builtin
kind: PatchTransformer
metadata:
  name: selector-guard-has-run
patch: |
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: selector-guard-was-skipped-so-pass-enable-exec
  $patch: delete
