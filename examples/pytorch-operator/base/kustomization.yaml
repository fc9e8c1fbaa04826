resources:
  - operator.yaml
