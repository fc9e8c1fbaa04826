apiVersion: apps/v1
kind: Deployment
metadata:
  name: odh-dashboard
spec:
  selector:
    matchLabels:
      app: odh-dashboard
      app.kubernetes.io/part-of: dashboard
      app.opendatahub.io/dashboard: "true"
  template:
    metadata:
      labels:
        app: odh-dashboard
        app.kubernetes.io/part-of: dashboard
        app.opendatahub.io/dashboard: "true"
    spec:
      containers:
        - name: main
          image: example.com/odh-dashboard:2.5
---
apiVersion: v1
kind: Service
metadata:
  name: odh-dashboard
spec:
  selector:
    app: odh-dashboard
    app.kubernetes.io/part-of: dashboard
    app.opendatahub.io/dashboard: "true"
  ports:
    - port: 8443
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notebook-controller
spec:
  selector:
    matchLabels:
      app: notebook-controller
      app.kubernetes.io/part-of: workbenches
      app.opendatahub.io/workbenches: "true"
  template:
    metadata:
      labels:
        app: notebook-controller
        app.kubernetes.io/part-of: workbenches
        app.opendatahub.io/workbenches: "true"
    spec:
      containers:
        - name: main
          image: example.com/notebook-controller:2.5
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: odh-notebook-controller
spec:
  selector:
    matchLabels:
      app: odh-notebook-controller
      app.kubernetes.io/part-of: workbenches
      app.opendatahub.io/workbenches: "true"
  template:
    metadata:
      labels:
        app: odh-notebook-controller
        app.kubernetes.io/part-of: workbenches
        app.opendatahub.io/workbenches: "true"
    spec:
      containers:
        - name: main
          image: example.com/odh-notebook-controller:2.5
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: data-science-pipelines-operator
spec:
  selector:
    matchLabels:
      app: data-science-pipelines-operator
      app.kubernetes.io/part-of: data-science-pipelines-operator
      app.opendatahub.io/data-science-pipelines-operator: "true"
  template:
    metadata:
      labels:
        app: data-science-pipelines-operator
        app.kubernetes.io/part-of: data-science-pipelines-operator
        app.opendatahub.io/data-science-pipelines-operator: "true"
    spec:
      containers:
        - name: main
          image: example.com/data-science-pipelines-operator:2.5
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kserve-controller
spec:
  selector:
    matchLabels:
      app: kserve-controller
      app.kubernetes.io/part-of: kserve
      app.opendatahub.io/kserve: "true"
  template:
    metadata:
      labels:
        app: kserve-controller
        app.kubernetes.io/part-of: kserve
        app.opendatahub.io/kserve: "true"
    spec:
      containers:
        - name: main
          image: example.com/kserve-controller:2.5
---
apiVersion: v1
kind: Service
metadata:
  name: kserve-controller
spec:
  selector:
    app: kserve-controller
    app.kubernetes.io/part-of: kserve
    app.opendatahub.io/kserve: "true"
  ports:
    - port: 8443
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: modelmesh-controller
spec:
  selector:
    matchLabels:
      app: modelmesh-controller
      app.kubernetes.io/part-of: model-mesh
      app.opendatahub.io/model-mesh: "true"
  template:
    metadata:
      labels:
        app: modelmesh-controller
        app.kubernetes.io/part-of: model-mesh
        app.opendatahub.io/model-mesh: "true"
    spec:
      containers:
        - name: main
          image: example.com/modelmesh-controller:2.5
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: codeflare-operator
spec:
  selector:
    matchLabels:
      app: codeflare-operator
      app.kubernetes.io/part-of: codeflare
      app.opendatahub.io/codeflare: "true"
  template:
    metadata:
      labels:
        app: codeflare-operator
        app.kubernetes.io/part-of: codeflare
        app.opendatahub.io/codeflare: "true"
    spec:
      containers:
        - name: main
          image: example.com/codeflare-operator:2.5
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kuberay-operator
spec:
  selector:
    matchLabels:
      app: kuberay-operator
      app.kubernetes.io/part-of: ray
      app.opendatahub.io/ray: "true"
  template:
    metadata:
      labels:
        app: kuberay-operator
        app.kubernetes.io/part-of: ray
        app.opendatahub.io/ray: "true"
    spec:
      containers:
        - name: main
          image: example.com/kuberay-operator:2.5
