apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - quota.yaml
  - rbac.yaml
  - events.yaml
  - policy.yaml
  - condition.yaml
  - deviceclasses.yaml
  - node.yaml
  - central.yaml
configMapGenerator:
  - name: inventories
    namespace: example-driver
    files: [fabric.yaml, gpus.yaml]
generatorOptions:
  # The driver reloads the files, so a change need not restart it.
  disableNameSuffixHash: true
images:
  - name: example-driver
    newTag: dev
