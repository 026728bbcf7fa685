# RBAC cannot tell one node's slices from another's. This confines each plugin
# to slices of this driver on the node that its token was issued for.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: example-driver-own-node
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [resourceslices]
  matchConditions:
    - name: from-a-plugin
      expression: request.userInfo.username == "system:serviceaccount:example-driver:node"
  variables:
    - name: node
      expression: request.userInfo.extra[?"authentication.kubernetes.io/node-name"][0].orValue("")
    # Driver and node are immutable, so either object will do.
    - name: slice
      expression: 'object != null ? object : oldObject'
  validations:
    - expression: variables.node != "" && variables.slice.spec.?nodeName.orValue("") == variables.node
      message: a plugin may only write the slices of its own node
    - expression: variables.slice.spec.driver == "devices.example.com"
      message: a plugin may only write the slices of its own driver
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: example-driver-own-node
spec:
  policyName: example-driver-own-node
  validationActions: [Deny]
