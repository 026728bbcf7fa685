# The rights that kubectl slicekeeper needs. Bind one of these roles with a ClusterRoleBinding.

# For pools, devices and rules check.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slicekeeper-view
rules:
- apiGroups: [resource.k8s.io]
  resources: [resourceslices, resourceclaims, deviceclasses, devicetaintrules]
  verbs: [list]
- apiGroups: [""]
  resources: [nodes, events]
  verbs: [list]
---
# For cordon, drain and uncordon too. Whoever can write a DeviceTaintRule can evict
# every pod that has a device, in any namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slicekeeper-maintain
rules:
- apiGroups: [resource.k8s.io]
  resources: [resourceslices, resourceclaims, deviceclasses, devicetaintrules]
  verbs: [list]
- apiGroups: [""]
  resources: [nodes, events]
  verbs: [list]
- apiGroups: [resource.k8s.io]
  resources: [devicetaintrules]
  verbs: [create, patch, delete]
