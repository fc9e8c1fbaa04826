apiVersion: apps/v1
kind: Deployment
metadata:
  name: odh-dashboard
spec:
  selector:
    matchLabels:
      app: odh-dashboard
  template:
    metadata:
      labels:
        app: odh-dashboard
    spec:
      containers:
        - name: main
          image: example.com/odh-dashboard:2.4
---
apiVersion: v1
kind: Service
metadata:
  name: odh-dashboard
spec:
  selector:
    app: odh-dashboard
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
  template:
    metadata:
      labels:
        app: notebook-controller
    spec:
      containers:
        - name: main
          image: example.com/notebook-controller:2.4
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: odh-notebook-controller
spec:
  selector:
    matchLabels:
      app: odh-notebook-controller
  template:
    metadata:
      labels:
        app: odh-notebook-controller
    spec:
      containers:
        - name: main
          image: example.com/odh-notebook-controller:2.4
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: data-science-pipelines-operator
spec:
  selector:
    matchLabels:
      app: data-science-pipelines-operator
  template:
    metadata:
      labels:
        app: data-science-pipelines-operator
    spec:
      containers:
        - name: main
          image: example.com/data-science-pipelines-operator:2.4
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kserve-controller
spec:
  selector:
    matchLabels:
      app: kserve-controller
  template:
    metadata:
      labels:
        app: kserve-controller
    spec:
      containers:
        - name: main
          image: example.com/kserve-controller:2.4
---
apiVersion: v1
kind: Service
metadata:
  name: kserve-controller
spec:
  selector:
    app: kserve-controller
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
  template:
    metadata:
      labels:
        app: modelmesh-controller
    spec:
      containers:
        - name: main
          image: example.com/modelmesh-controller:2.4
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: codeflare-operator
spec:
  selector:
    matchLabels:
      app: codeflare-operator
  template:
    metadata:
      labels:
        app: codeflare-operator
    spec:
      containers:
        - name: main
          image: example.com/codeflare-operator:2.4
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kuberay-operator
spec:
  selector:
    matchLabels:
      app: kuberay-operator
  template:
    metadata:
      labels:
        app: kuberay-operator
    spec:
      containers:
        - name: main
          image: example.com/kuberay-operator:2.4
