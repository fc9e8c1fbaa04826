namespace: kubeflow-system
resources:
  - controller.yaml
