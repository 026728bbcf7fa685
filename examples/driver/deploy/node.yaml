apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node
  namespace: example-driver
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: example-driver-node}
  updateStrategy:
    # The new pod is ready before the old one stops.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: example-driver-node}
    spec:
      serviceAccountName: node
      priorityClassName: system-node-critical
      containers:
        - name: driver
          image: example-driver
          args:
            - -mode=node
            - -node-name=$(NODE_NAME)
            - -pod-uid=$(POD_UID)
            - -registration-timeout=1m
            - -listen=:8080
            - -sysfs=/host/sys
            - -filter-namespaces=example-driver
            # For 16 imaginary GPUs instead of the node's CPUs and interfaces:
            # - -inventory=/etc/inventories/gpus.yaml
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            # The kubelet's directories belong to root.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: registry, mountPath: /var/lib/kubelet/plugins_registry}
            - {name: plugin, mountPath: /var/lib/kubelet/plugins/devices.example.com}
            - {name: cdi, mountPath: /var/run/cdi}
            - {name: sysfs, mountPath: /host/sys, readOnly: true}
            - {name: inventories, mountPath: /etc/inventories, readOnly: true}
      volumes:
        - name: registry
          hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}
        - name: plugin
          hostPath: {path: /var/lib/kubelet/plugins/devices.example.com, type: DirectoryOrCreate}
        - name: cdi
          hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}
        - name: sysfs
          hostPath: {path: /sys, type: Directory}
        - name: inventories
          configMap: {name: inventories}
