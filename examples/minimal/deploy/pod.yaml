apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: blue-widget, namespace: default}
spec:
  devices:
    requests:
      - name: widget
        exactly:
          deviceClassName: widgets.example.com
          selectors:
            - cel: {expression: 'device.attributes["widgets.example.com"].color == "blue"'}
---
apiVersion: v1
kind: Pod
metadata: {name: widget-user, namespace: default}
spec:
  restartPolicy: Never
  resourceClaims:
    - {name: widget, resourceClaimName: blue-widget}
  containers:
    - name: env
      image: busybox:1.37
      command: [sh, -c, env | grep ^DEVICE_]
      resources:
        claims: [{name: widget}]
