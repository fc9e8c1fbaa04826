apiVersion: v1
kind: Service
metadata:
  labels:
    app: pytorch-operator
  name: pytorch-operator
spec:
  ports:
  - name: metrics
    port: 8443
  selector:
    app: pytorch-operator
    name: pytorch-operator
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app: pytorch-operator
  name: pytorch-operator
spec:
  replicas: 2
  selector:
    matchLabels:
      app: pytorch-operator
      name: pytorch-operator
  template:
    metadata:
      labels:
        app: pytorch-operator
        name: pytorch-operator
    spec:
      containers:
      - image: example.com/pytorch-operator:1.0
        name: operator
