apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: cpu.devices.example.com
spec:
  selectors:
    - cel:
        expression: device.driver == "devices.example.com" && device.attributes["devices.example.com"].?type.orValue("") == "cpu"
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: nic.devices.example.com
spec:
  selectors:
    - cel:
        expression: device.driver == "devices.example.com" && device.attributes["devices.example.com"].?type.orValue("") == "nic"
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu.devices.example.com
spec:
  selectors:
    - cel:
        expression: device.driver == "devices.example.com" && device.attributes["devices.example.com"].?type.orValue("") == "gpu"
---
# This class also owns the central controller's slices.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: fabric.devices.example.com
spec:
  selectors:
    - cel:
        expression: device.driver == "devices.example.com" && device.attributes["devices.example.com"].?type.orValue("") == "fabric"
