# The plugin keeps the condition devices.example.com/DevicesReady on its Node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: example-driver-condition}
rules:
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: example-driver-condition}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: example-driver-condition}
subjects:
  - {kind: ServiceAccount, name: node, namespace: example-driver}
---
# That right alone lets a plugin change the status and the labels of any Node.
# This confines it to that one condition, on the node that its token was issued for.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: example-driver-own-condition
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [nodes/status]
  matchConditions:
    - name: from-a-plugin
      expression: request.userInfo.username == "system:serviceaccount:example-driver:node"
  variables:
    - name: node
      expression: request.userInfo.extra[?"authentication.kubernetes.io/node-name"][0].orValue("")
    - name: condition
      expression: '"devices.example.com/DevicesReady"'
    # As maps, so that fields of later releases are covered.
    - name: before
      expression: dyn(oldObject)
    - name: after
      expression: dyn(object)
  validations:
    - expression: object.metadata.name == variables.node
      message: a plugin may only write the status of its own node
    - expression: >-
        variables.before.status.?conditions.orValue([]).filter(c, c.type != variables.condition) ==
        variables.after.status.?conditions.orValue([]).filter(c, c.type != variables.condition)
      message: a plugin may only write its own condition
    - expression: >-
        ["metadata", "spec", "status"].all(part, [variables.before[part], variables.after[part]].all(fields, fields.all(field,
          field in ["conditions", "managedFields"] || variables.before[part][?field] == variables.after[part][?field])))
      message: a plugin may change nothing in a node but its own condition
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: example-driver-own-condition
spec:
  policyName: example-driver-own-condition
  validationActions: [Deny]
