# Events on a Node or a DeviceClass go to the namespace "default", and those on
# the rules to the namespace of their ConfigMap.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: example-driver-events}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: example-driver-events, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: example-driver-events}
subjects:
  - {kind: ServiceAccount, name: node, namespace: example-driver}
  - {kind: ServiceAccount, name: central, namespace: example-driver}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: events, namespace: example-driver}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: example-driver-events}
subjects:
  - {kind: ServiceAccount, name: node, namespace: example-driver}
  - {kind: ServiceAccount, name: central, namespace: example-driver}
