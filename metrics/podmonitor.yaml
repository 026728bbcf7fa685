# Makes the Prometheus Operator scrape the example driver. For your own, change
# the namespace, the labels and the port. Your Prometheus has to select this
# object, through its podMonitorSelector and podMonitorNamespaceSelector.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: example-driver
  namespace: example-driver
spec:
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [example-driver-node, example-driver-central]}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: 60s
      relabelings:
        # Alerts name the instance, and a pod's name says more than its address.
        - {sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
