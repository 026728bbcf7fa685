# These work with scrape intervals of up to two minutes.
#
# Broken rules reach every node, and have one alert. The alerts that they would
# set off on each node are silent meanwhile.
groups:
  - name: slicekeeper
    rules:
      - alert: ResourceSlicesOutOfSync
        expr: >-
          slicekeeper_out_of_sync_seconds > 300
          unless on (job, instance, controller) slicekeeper_rules_broken == 1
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
        expr: >-
          slicekeeper_healthy == 0
          unless on (job, instance, controller) slicekeeper_rules_broken == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.controller }} on {{ $labels.instance }} cannot watch its slices, load its filter rules or accept its pools."
          description: The driver's status page and log give the reason.
      - alert: ResourcePoolEmptied
        expr: >-
          slicekeeper_pools_emptied > 0
          unless on (job, instance, controller) slicekeeper_rules_broken == 1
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
          unless slicekeeper_scan_failing == 1 unless slicekeeper_unregistered == 1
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
      - alert: ResourceDevicesVanished
        # A taint, a rule, a cordon or a new pod does not lower this number.
        expr: >-
          slicekeeper_devices_wanted > 0
          and slicekeeper_devices_wanted < max_over_time(slicekeeper_devices_wanted[1h])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.controller }} on {{ $labels.instance }} finds fewer devices than it did within the hour."
          description: The DevicesLeft Event of its Node or owner names them, and so does the driver's status page.
      - alert: ResourceDevicesNoneOnOffer
        # A kept device is in use. A node that has had no device for a day is left alone.
        expr: >-
          slicekeeper_devices_offered + slicekeeper_devices_kept == 0
          and max_over_time(slicekeeper_devices_wanted[1d]) > 0 and slicekeeper_healthy == 1
          unless slicekeeper_pools_emptied > 0 unless slicekeeper_out_of_sync_seconds > 0
          unless on (job, instance, controller) slicekeeper_rules_broken == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.controller }} on {{ $labels.instance }} has no device on offer."
          description: All are tainted or gone. Run kubectl slicekeeper pools --problems.
      - alert: ResourceDeviceScanFailing
        expr: slicekeeper_scan_failing == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.controller }} on {{ $labels.instance }} cannot scan its devices."
          description: What it has published may be out of date. Run kubectl slicekeeper pools --problems.
      - alert: ResourcePluginNotRegistered
        # Once it has withdrawn its slices, it counts as unhealthy.
        expr: slicekeeper_unregistered == 1 and slicekeeper_healthy == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The kubelet does not have {{ $labels.controller }} on {{ $labels.instance }}.
          description: It cannot prepare the devices that are on offer. The driver's log names the directory in which it waits.
      - alert: ResourcePluginDown
        # A pod that is replaced stops being a target, and ten minutes allow for a reboot.
        expr: up == 0 and on (job, namespace) slicekeeper_controllers_running > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} in job {{ $labels.job }} is down, while others run."
          description: Look at its pod. The kubelet deletes the slices of a plugin that is gone.
      - alert: ResourceDeviceRulesBroken
        expr: max by (source) (slicekeeper_rules_broken) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The device rules in {{ $labels.source }} are broken.
          description: Run kubectl slicekeeper rules check on them.
