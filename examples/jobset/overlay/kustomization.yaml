resources:
  - ../upstream
transformers:
  - selector-guard.yaml
