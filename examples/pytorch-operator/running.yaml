apiVersion: v1
kind: Service
metadata:
  name: pytorch-operator
spec:
  ports:
  - name: metrics
    port: 8443
  selector:
    name: pytorch-operator
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pytorch-operator
spec:
  replicas: 2
  selector:
    matchLabels:
      name: pytorch-operator
  template:
    metadata:
      labels:
        name: pytorch-operator
    spec:
      containers:
      - image: example.com/pytorch-operator:1.0
        name: operator
