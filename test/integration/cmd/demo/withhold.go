package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

const withholdHalves = `version: v1
rules:
- name: halves-of-gpu-0
  nodes: [node-b]
  match: device.attributes[device.driver].gpu == 0 && device.attributes[device.driver].size == "half"
  action: Withhold
`

func (d *demo) withhold(ctx context.Context) error {
	fmt.Println("4. A rule withholds the halves of GPU 0, of which one is in use, and then a pod claims all of GPU 0")
	rules := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "device-rules"}, Data: map[string]string{"rules.yaml": withholdHalves}}
	if _, err := d.Client.CoreV1().ConfigMaps(stage.Namespace).Create(ctx, rules, metav1.CreateOptions{}); err != nil {
		return err
	}
	if err := d.AwaitPool(ctx, "node-b", stage.Tainted("gpu-0-half-0")); err != nil {
		return err
	}
	fmt.Println("   gpu-0-half-0 stays published with a taint, so its share of the GPU still counts")
	time.Sleep(time.Second) // Nothing tells when the scheduler's watch has the taint too.

	workload, err := stage.Submit(ctx, d.Client, "third", stage.GPU(0, "whole"))
	if err != nil {
		return err
	}
	pod, err := workload.Await(ctx, func(pod *corev1.Pod) bool { return stage.Scheduled(pod) || stage.Unschedulable(pod) })
	if err != nil {
		return err
	}
	if stage.Scheduled(pod) {
		return errors.New("GPU 0 went to a second pod")
	}
	fmt.Println("   The pod stays Pending: cannot allocate all claims")
	return nil
}
