groups:
  - name: slicekeeper
    rules:
      - alert: ResourceSlicesOutOfSync
        expr: slicekeeper_out_of_sync_seconds > 300
        labels:
          severity: warning
        annotations:
          summary: A pool of {{ $labels.controller }} has not been stored as submitted for five minutes.
          description: The driver's readiness check and log give the reason.
      - alert: ResourceSlicesRivalWriter
        # One kubelet restart can cause a repair for each slice, but only briefly.
        expr: increase(slicekeeper_repairs_total[2m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The slices of {{ $labels.controller }} keep being {{ $labels.damage }} by someone else.
          description: Look for a second instance of the driver, or for an owner that is gone.
      - alert: ResourceSliceControllerUnhealthy
        expr: slicekeeper_healthy == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.controller }} cannot watch its slices, load its filter rules or accept its pools."
          description: The driver's log gives the reason.
