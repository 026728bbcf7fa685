kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
  - role: worker
    labels: {devices.example.com/rack: rack-1}
  - role: worker
    labels: {devices.example.com/rack: rack-2}
