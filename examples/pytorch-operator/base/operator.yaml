apiVersion: v1
kind: Service
metadata:
  name: pytorch-operator
spec:
  selector:
    name: pytorch-operator
  ports:
    - name: metrics
      port: 8443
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
        - name: operator
          image: example.com/pytorch-operator:1.0
