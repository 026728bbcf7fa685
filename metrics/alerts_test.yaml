# For "promtool test rules". An entry without exp_alerts expects none.
rule_files: [alerts.yaml]
evaluation_interval: 30s
tests:
  - name: a pool stays out of sync
    interval: 1m
    input_series:
      - series: 'slicekeeper_out_of_sync_seconds{controller="node", instance="a:8080", job="driver"}'
        values: 0+60x10
    alert_rule_test:
      - {alertname: ResourceSlicesOutOfSync, eval_time: 5m}
      - alertname: ResourceSlicesOutOfSync
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, controller: node, instance: "a:8080", job: driver}
            exp_annotations:
              summary: A pool of node on a:8080 has not been stored as submitted for five minutes.
              description: Run kubectl slicekeeper pools --problems.

  - name: a rival, scraped every 30s
    interval: 30s
    input_series:
      - series: 'slicekeeper_repairs_total{controller="node", instance="a:8080", job="driver", damage="changed"}'
        values: 0+1x60
    alert_rule_test:
      - alertname: ResourceSlicesRivalWriter
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, controller: node, instance: "a:8080", job: driver, damage: changed}
            exp_annotations:
              summary: The slices of node on a:8080 keep being changed by someone else.
              description: Look for a second instance of the driver, or for an owner that is gone.

  - name: a rival, scraped every 90s
    interval: 90s
    input_series:
      - series: 'slicekeeper_repairs_total{controller="node", instance="a:8080", job="driver", damage="changed"}'
        values: 0+3x20
    alert_rule_test:
      - alertname: ResourceSlicesRivalWriter
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, controller: node, instance: "a:8080", job: driver, damage: changed}
            exp_annotations:
              summary: The slices of node on a:8080 keep being changed by someone else.
              description: Look for a second instance of the driver, or for an owner that is gone.

  - name: a rival, scraped every 2m
    interval: 2m
    input_series:
      - series: 'slicekeeper_repairs_total{controller="node", instance="a:8080", job="driver", damage="changed"}'
        values: 0+4x15
    alert_rule_test:
      - alertname: ResourceSlicesRivalWriter
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, controller: node, instance: "a:8080", job: driver, damage: changed}
            exp_annotations:
              summary: The slices of node on a:8080 keep being changed by someone else.
              description: Look for a second instance of the driver, or for an owner that is gone.

  - name: a kubelet restart is no rival
    interval: 90s
    input_series:
      - series: 'slicekeeper_repairs_total{controller="node", instance="a:8080", job="driver", damage="deleted"}'
        values: 0 0 3 5x20
    alert_rule_test:
      - {alertname: ResourceSlicesRivalWriter, eval_time: 8m}
      - {alertname: ResourceSlicesRivalWriter, eval_time: 19m}
      - {alertname: ResourceSlicesRivalWriter, eval_time: 25m}

  - name: the rules are broken
    interval: 1m
    input_series:
      - series: 'slicekeeper_healthy{controller="node", instance="a:8080", job="driver"}'
        values: 0x10
      - series: 'slicekeeper_ready{controller="node", instance="a:8080", job="driver"}'
        values: 0x10
      - series: 'slicekeeper_pools{controller="node", instance="a:8080", job="driver", state="Pending"}'
        values: 0x10
    alert_rule_test:
      - alertname: ResourceSliceControllerUnhealthy
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, controller: node, instance: "a:8080", job: driver}
            exp_annotations:
              summary: node on a:8080 cannot watch its slices, load its filter rules or accept its pools.
              description: The driver's status page and log give the reason.
      - {alertname: ResourceSliceControllerHasNoInput, eval_time: 6m}

  - name: all devices are withheld
    interval: 1m
    input_series:
      - series: 'slicekeeper_pools_emptied{controller="node", instance="a:8080", job="driver"}'
        values: 0 1x10
    alert_rule_test:
      - {alertname: ResourcePoolEmptied, eval_time: 3m}
      - alertname: ResourcePoolEmptied
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, controller: node, instance: "a:8080", job: driver}
            exp_annotations:
              summary: node on a:8080 withholds every device of a pool.
              description: Run kubectl slicekeeper pools --problems, which names the rule.

  - name: the inventory is bad at the start, and then mended to no pools
    interval: 1m
    input_series:
      - series: 'slicekeeper_healthy{controller="node", instance="a:8080", job="driver"}'
        values: 1x20
      - series: 'slicekeeper_ready{controller="node", instance="a:8080", job="driver"}'
        values: 0x10 1x9
      - series: 'slicekeeper_pools{controller="node", instance="a:8080", job="driver", state="Pending"}'
        values: 0x20
      - series: 'slicekeeper_pools{controller="node", instance="a:8080", job="driver", state="Published"}'
        values: 0x20
    alert_rule_test:
      - alertname: ResourceSliceControllerHasNoInput
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, controller: node, instance: "a:8080", job: driver}
            exp_annotations:
              summary: node on a:8080 has been given nothing to publish.
              description: The driver cannot read its inventory or find its devices. Its readiness check and log give the reason.
      - {alertname: ResourceSliceControllerHasNoInput, eval_time: 20m}

  - name: one replica hands over to the other, and then neither leads
    interval: 1m
    input_series:
      - series: 'slicekeeper_controllers_running{controller="central", instance="a:8080", job="driver"}'
        values: 1x5 0x30
      - series: 'slicekeeper_controllers_running{controller="central", instance="b:8080", job="driver"}'
        values: 0x6 1x9 0x19
    alert_rule_test:
      - {alertname: ResourceSliceControllerNotRunning, eval_time: 5m}
      - {alertname: ResourceSliceControllerNotRunning, eval_time: 12m}
      - alertname: ResourceSliceControllerNotRunning
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, controller: central, job: driver}
            exp_annotations:
              summary: No replica of central in job driver leads.
              description: The replicas are down, or cannot get their lease.

  - name: no replica has ever led
    interval: 1m
    input_series:
      - series: 'slicekeeper_controllers_running{controller="central", instance="a:8080", job="driver"}'
        values: 0x10
    alert_rule_test:
      - alertname: ResourceSliceControllerNotRunning
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, controller: central, job: driver}
            exp_annotations:
              summary: No replica of central in job driver leads.
              description: The replicas are down, or cannot get their lease.

  - name: the only replica is down
    interval: 1m
    input_series:
      - series: 'slicekeeper_controllers_running{controller="central", instance="a:8080", job="driver"}'
        values: 1 1 stale
    alert_rule_test:
      - alertname: ResourceSliceControllerNotRunning
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, controller: central, job: driver}
            exp_annotations:
              summary: No replica of central in job driver leads.
              description: The replicas are down, or cannot get their lease.
