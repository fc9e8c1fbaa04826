apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pulsar-bookkeeper
spec:
  serviceName: pulsar-bookkeeper
  replicas: 3
  selector:
    matchLabels:
      app: pulsar
      cluster: pulsar
      component: bookkeeper
  template:
    metadata:
      labels:
        # Custom pod labels took the place of `cluster`.
        app: pulsar
        component: bookkeeper
        team: messaging
    spec:
      containers:
        - name: bookkeeper
          image: example.com/pulsar:3.0
---
apiVersion: v1
kind: Service
metadata:
  name: pulsar-bookkeeper
spec:
  clusterIP: None
  selector:
    app: pulsar
    component: bookkeeper
  ports:
    - port: 3181
