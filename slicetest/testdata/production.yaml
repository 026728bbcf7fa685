# In the form of kubectl get: two drivers, two nodes, an old generation and an incomplete pool.
apiVersion: v1
items:
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata:
    creationTimestamp: "2026-10-01T08:00:00Z"
    generateName: worker-1-d.example-
    generation: 1
    name: worker-1-d.example-4xk2p
    ownerReferences:
    - apiVersion: v1
      controller: true
      kind: Node
      name: worker-1
      uid: 0c9a8a52-7d0e-4d55-9c57-6f3f1a2b7e11
    resourceVersion: "4712"
  spec:
    devices:
    - attributes:
        serial:
          string: sn-gpu
      capacity:
        memory:
          value: 16Gi
      name: gpu
    driver: d.example
    nodeName: worker-1
    pool:
      generation: 2
      name: worker-1
      resourceSliceCount: 1
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata:
    creationTimestamp: "2026-10-01T08:00:00Z"
    generateName: worker-1-d.example-
    generation: 1
    name: worker-1-d.example-9bq7z
    ownerReferences:
    - apiVersion: v1
      controller: true
      kind: Node
      name: worker-1
      uid: 0c9a8a52-7d0e-4d55-9c57-6f3f1a2b7e11
    resourceVersion: "4711"
  spec:
    devices:
    - attributes:
        serial:
          string: sn-old
      capacity:
        memory:
          value: 16Gi
      name: old
    driver: d.example
    nodeName: worker-1
    pool:
      generation: 1
      name: worker-1
      resourceSliceCount: 1
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata:
    creationTimestamp: "2026-10-01T08:00:00Z"
    generateName: worker-1-other.example-
    generation: 1
    name: worker-1-other.example-m5t8w
    ownerReferences:
    - apiVersion: v1
      controller: true
      kind: Node
      name: worker-1
      uid: 0c9a8a52-7d0e-4d55-9c57-6f3f1a2b7e11
    resourceVersion: "4711"
  spec:
    devices:
    - attributes:
        serial:
          string: sn-nic
      capacity:
        memory:
          value: 16Gi
      name: nic
    driver: other.example
    nodeName: worker-1
    pool:
      generation: 1
      name: worker-1
      resourceSliceCount: 1
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata:
    creationTimestamp: "2026-10-01T08:00:00Z"
    generateName: worker-2-d.example-
    generation: 1
    name: worker-2-d.example-c6v2n
    ownerReferences:
    - apiVersion: v1
      controller: true
      kind: Node
      name: worker-2
      uid: 0c9a8a52-7d0e-4d55-9c57-6f3f1a2b7e12
    resourceVersion: "4711"
  spec:
    devices:
    - attributes:
        serial:
          string: sn-gpu
      capacity:
        memory:
          value: 16Gi
      name: gpu
    driver: d.example
    nodeName: worker-2
    pool:
      generation: 1
      name: worker-2
      resourceSliceCount: 2
kind: List
metadata:
  resourceVersion: ""
