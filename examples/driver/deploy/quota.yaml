# Outside kube-system, GKE admits pods of this priority class only if a quota covers it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: critical-pods
  namespace: example-driver
spec:
  # This is not meant as a limit.
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
