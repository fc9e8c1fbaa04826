apiVersion: v1
kind: Service
metadata:
  name: jobset-webhook-service
spec:
  selector:
    control-plane: controller-manager
  ports:
    - port: 443
      targetPort: 9443
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobset-controller-manager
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
        - name: manager
          image: example.com/jobset:1.0
