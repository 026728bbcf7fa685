# These work with scrape intervals of up to two minutes.
groups:
  - name: slicekeeper
    rules:
      - alert: ResourceSlicesOutOfSync
        expr: slicekeeper_out_of_sync_seconds > 300
        labels:
          severity: warning
        annotations:
          summary: A pool of {{ $labels.controller }} on {{ $labels.instance }} has not been stored as submitted for five minutes.
          description: Run kubectl slicekeeper pools --problems.
      - alert: ResourceSlicesRivalWriter
        # One kubelet restart can cause a repair for each slice, but only briefly.
        expr: increase(slicekeeper_repairs_total[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The slices of {{ $labels.controller }} on {{ $labels.instance }} keep being {{ $labels.damage }} by someone else.
          description: Look for a second instance of the driver, or for an owner that is gone.
      - alert: ResourceSliceControllerUnhealthy
        expr: slicekeeper_healthy == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.controller }} on {{ $labels.instance }} cannot watch its slices, load its filter rules or accept its pools."
          description: The driver's status page and log give the reason.
      - alert: ResourcePoolEmptied
        expr: slicekeeper_pools_emptied > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.controller }} on {{ $labels.instance }} withholds every device of a pool."
          description: Run kubectl slicekeeper pools --problems, which names the rule.
      - alert: ResourceSliceControllerHasNoInput
        # A driver that says it has no pools is ready, and other faults have their own alerts.
        expr: >-
          slicekeeper_ready == 0 and slicekeeper_healthy == 1
          and sum without (state) (slicekeeper_pools) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.controller }} on {{ $labels.instance }} has been given nothing to publish."
          description: The driver cannot read its inventory or find its devices. Its readiness check and log give the reason.
      - alert: ResourceSliceControllerNotRunning
        # The hour's memory covers replicas that crash, and so report nothing.
        expr: >-
          max by (job, namespace, controller) (max_over_time(slicekeeper_controllers_running[1h]))
          unless max by (job, namespace, controller) (slicekeeper_controllers_running) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No replica of {{ $labels.controller }} in job {{ $labels.job }} leads.
          description: The replicas are down, or cannot get their lease.
