apiVersion: v1
kind: Service
metadata:
  name: jobset-webhook-service
  namespace: kubeflow-system
spec:
  ports:
  - port: 443
    targetPort: 9443
  selector:
    control-plane: controller-manager
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobset-controller-manager
  namespace: kubeflow-system
spec:
  selector:
    matchLabels:
      control-plane: controller-manager
  template:
    metadata:
      labels:
        control-plane: controller-manager
    spec:
      containers:
      - image: example.com/jobset:1.0
        name: manager
