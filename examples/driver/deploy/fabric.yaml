# Network-attached devices. The central controller publishes them for each rack.
version: v1
devices:
  - name: link-0
    attributes:
      type: {string: fabric}
      port: {int: 0}
    capacity:
      bandwidth: {value: 400G}
  - name: link-1
    attributes:
      type: {string: fabric}
      port: {int: 1}
    capacity:
      bandwidth: {value: 400G}
  - name: link-2
    attributes:
      type: {string: fabric}
      port: {int: 2}
    capacity:
      bandwidth: {value: 400G}
  - name: link-3
    attributes:
      type: {string: fabric}
      port: {int: 3}
    capacity:
      bandwidth: {value: 400G}
end: true
