resources:
  - ../installed
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/instance: jobset
      app.kubernetes.io/managed-by: kustomize
      app.kubernetes.io/name: jobset
