apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
metadata:
  name: selector-guard
spec:
  group: selector-guard.dev
  names:
    kind: SelectorGuard
  description: Keeps the immutable selectors of workloads stable, and the selectors that depend on them correct.
  publisher: selector-guard
  tags: [mutator, validator]
  versions:
    - name: v1alpha1
      idempotent: true
      license: Apache-2.0
      configMap: true
      usage: ../docs/kustomize.md
      examples: [entries/strip.yaml, entries/lock.yaml, entries/validator.yaml, entries/container.yaml]
      schema:
        openAPIV3Schema:
          $ref: selector-guard.schema.json
      runtime:
        container:
          image: selector-guard:0.1.0
          requireNetwork: false
          requireStorageMount: false
