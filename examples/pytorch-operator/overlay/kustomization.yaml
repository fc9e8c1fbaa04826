resources:
  - ../base
commonLabels:
  app: pytorch-operator
transformers:
  - selector-guard.yaml
