apiVersion: apps/v1
kind: Deployment
metadata:
  name: central
  namespace: example-driver
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: example-driver-central}
  template:
    metadata:
      labels: {app.kubernetes.io/name: example-driver-central}
    spec:
      serviceAccountName: central
      containers:
        - name: driver
          image: example-driver
          args:
            - -mode=central
            - -namespace=example-driver
            - -listen=:8080
            - -inventory=/etc/inventories/fabric.yaml
            - -rack-label=devices.example.com/rack
            - -filter-namespaces=example-driver
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: inventories, mountPath: /etc/inventories, readOnly: true}
      volumes:
        - name: inventories
          configMap: {name: inventories}
