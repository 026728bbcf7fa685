# Claims ask for devices by class.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: widgets.example.com}
spec:
  selectors:
    - cel: {expression: device.driver == "widgets.example.com"}
---
# This stands in for the hardware of each node.
apiVersion: v1
kind: ConfigMap
metadata: {name: widgets, namespace: kube-system}
data:
  a1.widget: red ok
  b2.widget: blue ok
  c3.widget: blue overheated
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: widgets, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: widgets}
rules:
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: widgets}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: widgets}
subjects:
  - {kind: ServiceAccount, name: widgets, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: widgets, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: widgets}
  template:
    metadata:
      labels: {app.kubernetes.io/name: widgets}
    spec:
      serviceAccountName: widgets
      containers:
        - name: driver
          image: widgets:dev
          args: ["-node-name=$(NODE_NAME)", "-listen=:8080"]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
            timeoutSeconds: 5
          volumeMounts:
            - {name: bus, mountPath: /bus}
            - {name: registry, mountPath: /var/lib/kubelet/plugins_registry}
            - {name: data, mountPath: /var/lib/kubelet/plugins/widgets.example.com}
            - {name: cdi, mountPath: /var/run/cdi}
      volumes:
        - name: bus
          configMap: {name: widgets}
        - name: registry
          hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}
        - name: data
          hostPath: {path: /var/lib/kubelet/plugins/widgets.example.com, type: DirectoryOrCreate}
        - name: cdi
          hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}
