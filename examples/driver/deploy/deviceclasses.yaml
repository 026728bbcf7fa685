apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: cpu.devices.example.com
spec:
  selectors:
    - cel:
        expression: device.driver == "devices.example.com" && device.attributes["devices.example.com"].type == "cpu"
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: nic.devices.example.com
spec:
  selectors:
    - cel:
        expression: device.driver == "devices.example.com" && device.attributes["devices.example.com"].type == "nic"
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu.devices.example.com
spec:
  selectors:
    - cel:
        expression: device.driver == "devices.example.com" && device.attributes["devices.example.com"].type == "gpu"
---
# This class also owns the central controller's slices.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: fabric.devices.example.com
spec:
  selectors:
    - cel:
        expression: device.driver == "devices.example.com" && device.attributes["devices.example.com"].type == "fabric"
