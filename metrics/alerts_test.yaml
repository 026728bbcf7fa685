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

  - name: one GPU of eight vanishes
    interval: 1m
    input_series:
      - {series: 'slicekeeper_healthy{controller="node", instance="a", job="driver"}', values: 1x90}
      - {series: 'slicekeeper_devices_kept{controller="node", instance="a", job="driver"}', values: 0x90}
      - {series: 'slicekeeper_devices_wanted{controller="node", instance="a", job="driver"}', values: 8x5 7x84}
      - {series: 'slicekeeper_devices_offered{controller="node", instance="a", job="driver"}', values: 8x5 7x84}
    promql_expr_test:
      - expr: count by (alertname, instance, source) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname, instance, source) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{alertname="ResourceDevicesVanished", instance="a"}', value: 1}]
      - expr: count by (alertname, instance, source) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples: []

  - name: all GPUs vanish on a, and all are tainted on b
    interval: 1m
    input_series:
      - {series: 'slicekeeper_healthy{controller="node", instance="a", job="driver"}', values: 1x90}
      - {series: 'slicekeeper_devices_kept{controller="node", instance="a", job="driver"}', values: 0x90}
      - {series: 'slicekeeper_healthy{controller="node", instance="b", job="driver"}', values: 1x90}
      - {series: 'slicekeeper_devices_kept{controller="node", instance="b", job="driver"}', values: 0x90}
      - {series: 'slicekeeper_devices_wanted{controller="node", instance="a", job="driver"}', values: 8x5 0x84}
      - {series: 'slicekeeper_devices_offered{controller="node", instance="a", job="driver"}', values: 8x5 0x84}
      - {series: 'slicekeeper_devices_wanted{controller="node", instance="b", job="driver"}', values: 8x90}
      - {series: 'slicekeeper_devices_offered{controller="node", instance="b", job="driver"}', values: 8x5 0x84}
    promql_expr_test:
      - expr: count by (alertname, instance, source) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{alertname="ResourceDevicesNoneOnOffer", instance="a"}', value: 1}, {labels: '{alertname="ResourceDevicesNoneOnOffer", instance="b"}', value: 1}]

  - name: a has no devices, and all of b are in pods
    interval: 1m
    input_series:
      - {series: 'slicekeeper_healthy{controller="node", instance="a", job="driver"}', values: 1x90}
      - {series: 'slicekeeper_devices_kept{controller="node", instance="a", job="driver"}', values: 0x90}
      - {series: 'slicekeeper_devices_wanted{controller="node", instance="a", job="driver"}', values: 0x30}
      - {series: 'slicekeeper_devices_offered{controller="node", instance="a", job="driver"}', values: 0x30}
      - {series: 'slicekeeper_healthy{controller="node", instance="b", job="driver"}', values: 1x30}
      - {series: 'slicekeeper_devices_wanted{controller="node", instance="b", job="driver"}', values: 8x30}
      - {series: 'slicekeeper_devices_offered{controller="node", instance="b", job="driver"}', values: 0x30}
      - {series: 'slicekeeper_devices_kept{controller="node", instance="b", job="driver"}', values: 8x30}
    promql_expr_test:
      - expr: count by (alertname, instance, source) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: the scan fails from the start
    interval: 1m
    input_series:
      - {series: 'slicekeeper_healthy{controller="node", instance="a", job="driver"}', values: 1x90}
      - {series: 'slicekeeper_devices_kept{controller="node", instance="a", job="driver"}', values: 0x90}
      - {series: 'slicekeeper_scan_failing{controller="node", instance="a", job="driver"}', values: 1x30}
      - {series: 'slicekeeper_ready{controller="node", instance="a", job="driver"}', values: 0x30}
      - {series: 'slicekeeper_pools{controller="node", instance="a", job="driver", state="Published"}', values: 0x30}
    promql_expr_test:
      - expr: count by (alertname, instance, source) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="ResourceDeviceScanFailing", instance="a"}', value: 1}]

  - name: the kubelet never calls
    interval: 1m
    input_series:
      - {series: 'slicekeeper_healthy{controller="node", instance="a", job="driver"}', values: 1x90}
      - {series: 'slicekeeper_devices_kept{controller="node", instance="a", job="driver"}', values: 0x90}
      - {series: 'slicekeeper_unregistered{controller="node", instance="a", job="driver"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname, instance, source) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="ResourcePluginNotRegistered", instance="a"}', value: 1}]

  - name: b dies, c is replaced, and the node of d reboots
    interval: 1m
    input_series:
      - {series: 'slicekeeper_controllers_running{controller="node", instance="a", job="driver"}', values: 1x30}
      - {series: 'up{instance="a", job="driver"}', values: 1x30}
      - {series: 'slicekeeper_controllers_running{controller="node", instance="b", job="driver"}', values: 1x5 stale}
      - {series: 'up{instance="b", job="driver"}', values: 1x5 0x24}
      - {series: 'up{instance="c", job="driver"}', values: 1x5 0 stale}
      - {series: 'up{instance="d", job="driver"}', values: 1x5 0x7 1x16}
    promql_expr_test:
      - expr: count by (alertname, instance, source) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: count by (alertname, instance, source) (ALERTS{alertstate="firing"})
        eval_time: 17m
        exp_samples: [{labels: '{alertname="ResourcePluginDown", instance="b"}', value: 1}]

  - name: one typo in the rules, on a node that runs and on one that has restarted
    interval: 1m
    input_series:
      - {series: 'slicekeeper_rules_broken{controller="node", instance="a", job="driver", source="ConfigMap ns/rules"}', values: 1x30}
      - {series: 'slicekeeper_healthy{controller="node", instance="a", job="driver"}', values: 0x30}
      - {series: 'slicekeeper_rules_broken{controller="node", instance="b", job="driver", source="ConfigMap ns/rules"}', values: 1x30}
      - {series: 'slicekeeper_healthy{controller="node", instance="b", job="driver"}', values: 0x30}
      - {series: 'slicekeeper_out_of_sync_seconds{controller="node", instance="b", job="driver"}', values: 0+60x30}
    promql_expr_test:
      - expr: count by (alertname, instance, source) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ResourceDeviceRulesBroken", source="ConfigMap ns/rules"}', value: 1}]
