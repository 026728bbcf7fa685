apiVersion: v1
items:
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: old, creationTimestamp: "2026-01-02T03:04:05Z"}
  spec:
    devices:
    - {name: gone, attributes: {index: {int: 1}}}
    driver: gpu.example.com
    nodeName: gpu-a
    pool: {generation: 1, name: gpu-a, resourceSliceCount: 1}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: a}
  spec:
    devices:
    - {name: gpu-0, attributes: {index: {int: 0}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-1, attributes: {index: {int: 1}}}
    driver: gpu.example.com
    nodeName: gpu-a
    pool: {generation: 2, name: gpu-a, resourceSliceCount: 1}
- apiVersion: resource.k8s.io/v1beta1
  kind: ResourceSlice
  metadata: {name: b}
  spec:
    devices:
    - {name: gpu-1, basic: {attributes: {index: {int: 1}}}}
    driver: gpu.example.com
    nodeName: gpu-b
    pool: {generation: 1, name: gpu-b, resourceSliceCount: 1}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: net}
  spec:
    allNodes: true
    devices:
    - {name: link-0}
    driver: net.example.com
    pool: {generation: 1, name: fabric, resourceSliceCount: 1}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: training, namespace: team}
  status:
    allocation:
      devices:
        results:
        - {device: gpu-1, driver: gpu.example.com, pool: gpu-a, request: gpu}
        - {adminAccess: true, device: gpu-1, driver: gpu.example.com, pool: gpu-b, request: monitor}
kind: List
