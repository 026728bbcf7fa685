apiVersion: v1
kind: Namespace
metadata:
  name: example-driver
  labels:
    # The plugin mounts directories of the node.
    pod-security.kubernetes.io/enforce: privileged
