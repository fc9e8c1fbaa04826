---
# Source: nvidia-device-plugin/templates/feature-discovery.yaml
apiVersion: v1
kind: Service
metadata:
  name: gpu-feature-discovery
spec:
  selector:
    app.kubernetes.io/name: gpu-feature-discovery
    app.kubernetes.io/component: feature-discovery
  ports:
    - name: metrics
      port: 9400

---
# Source: nvidia-device-plugin/templates/device-plugin.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpu-device-plugin
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nvidia-device-plugin
      app.kubernetes.io/instance: gpu
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nvidia-device-plugin
        app.kubernetes.io/instance: gpu
        app.kubernetes.io/component: device-plugin
    spec:
      containers:
        - name: device-plugin
          image: example.com/device-plugin:0.14.0

---
# Source: nvidia-device-plugin/templates/feature-discovery.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpu-feature-discovery
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gpu-feature-discovery
      app.kubernetes.io/instance: gpu
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpu-feature-discovery
        app.kubernetes.io/instance: gpu
        app.kubernetes.io/component: feature-discovery
    spec:
      containers:
        - name: feature-discovery
          image: example.com/feature-discovery:0.14.0
