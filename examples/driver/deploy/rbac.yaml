apiVersion: v1
kind: ServiceAccount
metadata: {name: node, namespace: example-driver}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: central, namespace: example-driver}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: example-driver-node}
rules:
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  # To prepare claims.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: example-driver-node}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: example-driver-node}
subjects:
  - {kind: ServiceAccount, name: node, namespace: example-driver}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: example-driver-central}
rules:
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch, create, update, delete]
  # The owner of the slices.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    resourceNames: [fabric.devices.example.com]
    verbs: [get]
  # For -rack-label.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: example-driver-central}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: example-driver-central}
subjects:
  - {kind: ServiceAccount, name: central, namespace: example-driver}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: leader-election, namespace: example-driver}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [central]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: leader-election, namespace: example-driver}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: leader-election}
subjects:
  - {kind: ServiceAccount, name: central, namespace: example-driver}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: read-device-rules, namespace: example-driver}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [device-rules]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: read-device-rules, namespace: example-driver}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: read-device-rules}
subjects:
  - {kind: ServiceAccount, name: node, namespace: example-driver}
  - {kind: ServiceAccount, name: central, namespace: example-driver}
