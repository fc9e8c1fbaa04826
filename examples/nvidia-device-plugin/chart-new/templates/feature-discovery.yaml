apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-feature-discovery
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nvidia-device-plugin
      app.kubernetes.io/instance: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nvidia-device-plugin
        app.kubernetes.io/instance: {{ .Release.Name }}
        app.kubernetes.io/component: feature-discovery
    spec:
      containers:
        - name: feature-discovery
          image: example.com/feature-discovery:{{ .Chart.Version }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-feature-discovery
spec:
  selector:
    app.kubernetes.io/name: nvidia-device-plugin
    app.kubernetes.io/component: feature-discovery
  ports:
    - name: metrics
      port: 9400
