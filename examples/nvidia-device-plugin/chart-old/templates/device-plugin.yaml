apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-device-plugin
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
        app.kubernetes.io/component: device-plugin
    spec:
      containers:
        - name: device-plugin
          image: example.com/device-plugin:{{ .Chart.Version }}
