# What the last release published. To write it anew, run the test with -slicetest.update.
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: 00000-widgets-example-com-node-958883a29566ba9a71c1
  ownerReferences:
  - apiVersion: v1
    controller: true
    kind: Node
    name: node
    uid: ""
spec:
  devices:
  - attributes:
      color:
        string: red
      serial:
        string: a1
    name: widget-a1
  - attributes:
      color:
        string: blue
      serial:
        string: b2
    name: widget-b2
  - attributes:
      color:
        string: blue
      serial:
        string: c3
    name: widget-c3
    taints:
    - effect: NoSchedule
      key: health.widgets.example.com/selftest
  driver: widgets.example.com
  nodeName: node
  pool:
    generation: 1
    name: node
    resourceSliceCount: 1
