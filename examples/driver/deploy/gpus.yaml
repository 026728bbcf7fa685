# 16 GPUs. Each can be used whole, as two halves or as six sixths.
# Partitions that need the same compute unit cannot be allocated together.
version: v1
sharedCounters:
  - {name: gpu-0, counters: &whole {unit-0: {value: 1}, unit-1: {value: 1}, unit-2: {value: 1}, unit-3: {value: 1}, unit-4: {value: 1}, unit-5: {value: 1}}}
  - {name: gpu-1, counters: *whole}
  - {name: gpu-2, counters: *whole}
  - {name: gpu-3, counters: *whole}
  - {name: gpu-4, counters: *whole}
  - {name: gpu-5, counters: *whole}
  - {name: gpu-6, counters: *whole}
  - {name: gpu-7, counters: *whole}
  - {name: gpu-8, counters: *whole}
  - {name: gpu-9, counters: *whole}
  - {name: gpu-10, counters: *whole}
  - {name: gpu-11, counters: *whole}
  - {name: gpu-12, counters: *whole}
  - {name: gpu-13, counters: *whole}
  - {name: gpu-14, counters: *whole}
  - {name: gpu-15, counters: *whole}
devices:
  - name: gpu-0
    attributes: {type: {string: gpu}, gpu: {int: 0}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-0, counters: *whole}]
  - name: gpu-0-half-0
    attributes: {type: {string: gpu}, gpu: {int: 0}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-0, counters: &half-0 {unit-0: {value: 1}, unit-1: {value: 1}, unit-2: {value: 1}}}]
  - name: gpu-0-half-1
    attributes: {type: {string: gpu}, gpu: {int: 0}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-0, counters: &half-1 {unit-3: {value: 1}, unit-4: {value: 1}, unit-5: {value: 1}}}]
  - name: gpu-0-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 0}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-0, counters: &sixth-0 {unit-0: {value: 1}}}]
  - name: gpu-0-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 0}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-0, counters: &sixth-1 {unit-1: {value: 1}}}]
  - name: gpu-0-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 0}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-0, counters: &sixth-2 {unit-2: {value: 1}}}]
  - name: gpu-0-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 0}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-0, counters: &sixth-3 {unit-3: {value: 1}}}]
  - name: gpu-0-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 0}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-0, counters: &sixth-4 {unit-4: {value: 1}}}]
  - name: gpu-0-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 0}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-0, counters: &sixth-5 {unit-5: {value: 1}}}]
  - name: gpu-1
    attributes: {type: {string: gpu}, gpu: {int: 1}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-1, counters: *whole}]
  - name: gpu-1-half-0
    attributes: {type: {string: gpu}, gpu: {int: 1}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-1, counters: *half-0}]
  - name: gpu-1-half-1
    attributes: {type: {string: gpu}, gpu: {int: 1}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-1, counters: *half-1}]
  - name: gpu-1-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 1}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-1, counters: *sixth-0}]
  - name: gpu-1-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 1}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-1, counters: *sixth-1}]
  - name: gpu-1-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 1}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-1, counters: *sixth-2}]
  - name: gpu-1-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 1}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-1, counters: *sixth-3}]
  - name: gpu-1-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 1}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-1, counters: *sixth-4}]
  - name: gpu-1-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 1}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-1, counters: *sixth-5}]
  - name: gpu-2
    attributes: {type: {string: gpu}, gpu: {int: 2}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-2, counters: *whole}]
  - name: gpu-2-half-0
    attributes: {type: {string: gpu}, gpu: {int: 2}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-2, counters: *half-0}]
  - name: gpu-2-half-1
    attributes: {type: {string: gpu}, gpu: {int: 2}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-2, counters: *half-1}]
  - name: gpu-2-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 2}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-2, counters: *sixth-0}]
  - name: gpu-2-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 2}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-2, counters: *sixth-1}]
  - name: gpu-2-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 2}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-2, counters: *sixth-2}]
  - name: gpu-2-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 2}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-2, counters: *sixth-3}]
  - name: gpu-2-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 2}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-2, counters: *sixth-4}]
  - name: gpu-2-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 2}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-2, counters: *sixth-5}]
  - name: gpu-3
    attributes: {type: {string: gpu}, gpu: {int: 3}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-3, counters: *whole}]
  - name: gpu-3-half-0
    attributes: {type: {string: gpu}, gpu: {int: 3}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-3, counters: *half-0}]
  - name: gpu-3-half-1
    attributes: {type: {string: gpu}, gpu: {int: 3}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-3, counters: *half-1}]
  - name: gpu-3-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 3}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-3, counters: *sixth-0}]
  - name: gpu-3-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 3}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-3, counters: *sixth-1}]
  - name: gpu-3-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 3}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-3, counters: *sixth-2}]
  - name: gpu-3-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 3}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-3, counters: *sixth-3}]
  - name: gpu-3-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 3}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-3, counters: *sixth-4}]
  - name: gpu-3-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 3}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-3, counters: *sixth-5}]
  - name: gpu-4
    attributes: {type: {string: gpu}, gpu: {int: 4}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-4, counters: *whole}]
  - name: gpu-4-half-0
    attributes: {type: {string: gpu}, gpu: {int: 4}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-4, counters: *half-0}]
  - name: gpu-4-half-1
    attributes: {type: {string: gpu}, gpu: {int: 4}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-4, counters: *half-1}]
  - name: gpu-4-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 4}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-4, counters: *sixth-0}]
  - name: gpu-4-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 4}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-4, counters: *sixth-1}]
  - name: gpu-4-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 4}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-4, counters: *sixth-2}]
  - name: gpu-4-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 4}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-4, counters: *sixth-3}]
  - name: gpu-4-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 4}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-4, counters: *sixth-4}]
  - name: gpu-4-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 4}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-4, counters: *sixth-5}]
  - name: gpu-5
    attributes: {type: {string: gpu}, gpu: {int: 5}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-5, counters: *whole}]
  - name: gpu-5-half-0
    attributes: {type: {string: gpu}, gpu: {int: 5}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-5, counters: *half-0}]
  - name: gpu-5-half-1
    attributes: {type: {string: gpu}, gpu: {int: 5}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-5, counters: *half-1}]
  - name: gpu-5-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 5}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-5, counters: *sixth-0}]
  - name: gpu-5-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 5}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-5, counters: *sixth-1}]
  - name: gpu-5-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 5}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-5, counters: *sixth-2}]
  - name: gpu-5-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 5}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-5, counters: *sixth-3}]
  - name: gpu-5-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 5}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-5, counters: *sixth-4}]
  - name: gpu-5-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 5}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-5, counters: *sixth-5}]
  - name: gpu-6
    attributes: {type: {string: gpu}, gpu: {int: 6}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-6, counters: *whole}]
  - name: gpu-6-half-0
    attributes: {type: {string: gpu}, gpu: {int: 6}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-6, counters: *half-0}]
  - name: gpu-6-half-1
    attributes: {type: {string: gpu}, gpu: {int: 6}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-6, counters: *half-1}]
  - name: gpu-6-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 6}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-6, counters: *sixth-0}]
  - name: gpu-6-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 6}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-6, counters: *sixth-1}]
  - name: gpu-6-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 6}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-6, counters: *sixth-2}]
  - name: gpu-6-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 6}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-6, counters: *sixth-3}]
  - name: gpu-6-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 6}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-6, counters: *sixth-4}]
  - name: gpu-6-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 6}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-6, counters: *sixth-5}]
  - name: gpu-7
    attributes: {type: {string: gpu}, gpu: {int: 7}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-7, counters: *whole}]
  - name: gpu-7-half-0
    attributes: {type: {string: gpu}, gpu: {int: 7}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-7, counters: *half-0}]
  - name: gpu-7-half-1
    attributes: {type: {string: gpu}, gpu: {int: 7}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-7, counters: *half-1}]
  - name: gpu-7-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 7}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-7, counters: *sixth-0}]
  - name: gpu-7-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 7}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-7, counters: *sixth-1}]
  - name: gpu-7-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 7}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-7, counters: *sixth-2}]
  - name: gpu-7-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 7}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-7, counters: *sixth-3}]
  - name: gpu-7-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 7}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-7, counters: *sixth-4}]
  - name: gpu-7-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 7}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-7, counters: *sixth-5}]
  - name: gpu-8
    attributes: {type: {string: gpu}, gpu: {int: 8}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-8, counters: *whole}]
  - name: gpu-8-half-0
    attributes: {type: {string: gpu}, gpu: {int: 8}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-8, counters: *half-0}]
  - name: gpu-8-half-1
    attributes: {type: {string: gpu}, gpu: {int: 8}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-8, counters: *half-1}]
  - name: gpu-8-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 8}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-8, counters: *sixth-0}]
  - name: gpu-8-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 8}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-8, counters: *sixth-1}]
  - name: gpu-8-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 8}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-8, counters: *sixth-2}]
  - name: gpu-8-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 8}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-8, counters: *sixth-3}]
  - name: gpu-8-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 8}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-8, counters: *sixth-4}]
  - name: gpu-8-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 8}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-8, counters: *sixth-5}]
  - name: gpu-9
    attributes: {type: {string: gpu}, gpu: {int: 9}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-9, counters: *whole}]
  - name: gpu-9-half-0
    attributes: {type: {string: gpu}, gpu: {int: 9}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-9, counters: *half-0}]
  - name: gpu-9-half-1
    attributes: {type: {string: gpu}, gpu: {int: 9}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-9, counters: *half-1}]
  - name: gpu-9-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 9}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-9, counters: *sixth-0}]
  - name: gpu-9-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 9}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-9, counters: *sixth-1}]
  - name: gpu-9-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 9}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-9, counters: *sixth-2}]
  - name: gpu-9-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 9}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-9, counters: *sixth-3}]
  - name: gpu-9-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 9}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-9, counters: *sixth-4}]
  - name: gpu-9-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 9}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-9, counters: *sixth-5}]
  - name: gpu-10
    attributes: {type: {string: gpu}, gpu: {int: 10}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-10, counters: *whole}]
  - name: gpu-10-half-0
    attributes: {type: {string: gpu}, gpu: {int: 10}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-10, counters: *half-0}]
  - name: gpu-10-half-1
    attributes: {type: {string: gpu}, gpu: {int: 10}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-10, counters: *half-1}]
  - name: gpu-10-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 10}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-10, counters: *sixth-0}]
  - name: gpu-10-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 10}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-10, counters: *sixth-1}]
  - name: gpu-10-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 10}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-10, counters: *sixth-2}]
  - name: gpu-10-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 10}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-10, counters: *sixth-3}]
  - name: gpu-10-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 10}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-10, counters: *sixth-4}]
  - name: gpu-10-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 10}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-10, counters: *sixth-5}]
  - name: gpu-11
    attributes: {type: {string: gpu}, gpu: {int: 11}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-11, counters: *whole}]
  - name: gpu-11-half-0
    attributes: {type: {string: gpu}, gpu: {int: 11}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-11, counters: *half-0}]
  - name: gpu-11-half-1
    attributes: {type: {string: gpu}, gpu: {int: 11}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-11, counters: *half-1}]
  - name: gpu-11-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 11}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-11, counters: *sixth-0}]
  - name: gpu-11-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 11}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-11, counters: *sixth-1}]
  - name: gpu-11-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 11}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-11, counters: *sixth-2}]
  - name: gpu-11-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 11}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-11, counters: *sixth-3}]
  - name: gpu-11-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 11}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-11, counters: *sixth-4}]
  - name: gpu-11-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 11}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-11, counters: *sixth-5}]
  - name: gpu-12
    attributes: {type: {string: gpu}, gpu: {int: 12}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-12, counters: *whole}]
  - name: gpu-12-half-0
    attributes: {type: {string: gpu}, gpu: {int: 12}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-12, counters: *half-0}]
  - name: gpu-12-half-1
    attributes: {type: {string: gpu}, gpu: {int: 12}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-12, counters: *half-1}]
  - name: gpu-12-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 12}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-12, counters: *sixth-0}]
  - name: gpu-12-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 12}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-12, counters: *sixth-1}]
  - name: gpu-12-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 12}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-12, counters: *sixth-2}]
  - name: gpu-12-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 12}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-12, counters: *sixth-3}]
  - name: gpu-12-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 12}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-12, counters: *sixth-4}]
  - name: gpu-12-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 12}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-12, counters: *sixth-5}]
  - name: gpu-13
    attributes: {type: {string: gpu}, gpu: {int: 13}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-13, counters: *whole}]
  - name: gpu-13-half-0
    attributes: {type: {string: gpu}, gpu: {int: 13}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-13, counters: *half-0}]
  - name: gpu-13-half-1
    attributes: {type: {string: gpu}, gpu: {int: 13}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-13, counters: *half-1}]
  - name: gpu-13-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 13}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-13, counters: *sixth-0}]
  - name: gpu-13-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 13}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-13, counters: *sixth-1}]
  - name: gpu-13-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 13}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-13, counters: *sixth-2}]
  - name: gpu-13-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 13}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-13, counters: *sixth-3}]
  - name: gpu-13-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 13}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-13, counters: *sixth-4}]
  - name: gpu-13-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 13}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-13, counters: *sixth-5}]
  - name: gpu-14
    attributes: {type: {string: gpu}, gpu: {int: 14}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-14, counters: *whole}]
  - name: gpu-14-half-0
    attributes: {type: {string: gpu}, gpu: {int: 14}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-14, counters: *half-0}]
  - name: gpu-14-half-1
    attributes: {type: {string: gpu}, gpu: {int: 14}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-14, counters: *half-1}]
  - name: gpu-14-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 14}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-14, counters: *sixth-0}]
  - name: gpu-14-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 14}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-14, counters: *sixth-1}]
  - name: gpu-14-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 14}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-14, counters: *sixth-2}]
  - name: gpu-14-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 14}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-14, counters: *sixth-3}]
  - name: gpu-14-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 14}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-14, counters: *sixth-4}]
  - name: gpu-14-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 14}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-14, counters: *sixth-5}]
  - name: gpu-15
    attributes: {type: {string: gpu}, gpu: {int: 15}, size: {string: whole}}
    capacity: {memory: {value: 96Gi}}
    consumesCounters: [{counterSet: gpu-15, counters: *whole}]
  - name: gpu-15-half-0
    attributes: {type: {string: gpu}, gpu: {int: 15}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-15, counters: *half-0}]
  - name: gpu-15-half-1
    attributes: {type: {string: gpu}, gpu: {int: 15}, size: {string: half}}
    capacity: {memory: {value: 48Gi}}
    consumesCounters: [{counterSet: gpu-15, counters: *half-1}]
  - name: gpu-15-sixth-0
    attributes: {type: {string: gpu}, gpu: {int: 15}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-15, counters: *sixth-0}]
  - name: gpu-15-sixth-1
    attributes: {type: {string: gpu}, gpu: {int: 15}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-15, counters: *sixth-1}]
  - name: gpu-15-sixth-2
    attributes: {type: {string: gpu}, gpu: {int: 15}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-15, counters: *sixth-2}]
  - name: gpu-15-sixth-3
    attributes: {type: {string: gpu}, gpu: {int: 15}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-15, counters: *sixth-3}]
  - name: gpu-15-sixth-4
    attributes: {type: {string: gpu}, gpu: {int: 15}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-15, counters: *sixth-4}]
  - name: gpu-15-sixth-5
    attributes: {type: {string: gpu}, gpu: {int: 15}, size: {string: sixth}}
    capacity: {memory: {value: 16Gi}}
    consumesCounters: [{counterSet: gpu-15, counters: *sixth-5}]
end: true
