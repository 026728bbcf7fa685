package stage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// WorkloadImage is built from cmd/workload, so that no test waits for a registry.
const WorkloadImage = "example-workload:dev"

// Request asks for one device of a class: cpu, nic, gpu or fabric.
func Request(class string) resourceapi.DeviceRequest {
	return resourceapi.DeviceRequest{Name: class, Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: class + "." + Driver}}
}

// GPU asks for a part of one GPU: whole, half or sixth.
func GPU(index int, size string) resourceapi.DeviceRequest {
	request := Request("gpu")
	request.Exactly.Selectors = []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{
		Expression: fmt.Sprintf("device.attributes[device.driver].gpu == %d && device.attributes[device.driver].size == %q", index, size),
	}}}
	return request
}

// Workload is a pod with one claim, which leaves its devices' variables in its termination message.
type Workload struct {
	client kubernetes.Interface
	name   string
}

// Submit creates a workload in the driver's namespace.
func Submit(ctx context.Context, client kubernetes.Interface, name string, requests ...resourceapi.DeviceRequest) (*Workload, error) {
	return SubmitWith(ctx, client, name, func(*corev1.PodSpec) {}, requests...)
}

// SubmitWith is [Submit] with changes to the pod.
func SubmitWith(ctx context.Context, client kubernetes.Interface, name string, edit func(*corev1.PodSpec), requests ...resourceapi.DeviceRequest) (*Workload, error) {
	meta := metav1.ObjectMeta{Name: name}
	if _, err := client.ResourceV1().ResourceClaims(Namespace).Create(ctx, &resourceapi.ResourceClaim{
		ObjectMeta: meta, Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: requests}},
	}, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	spec := corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever,
		// Kubelet 1.34 shows a device's health only if the pod calls the claim by its own name.
		ResourceClaims: []corev1.PodResourceClaim{{Name: name, ResourceClaimName: &name}},
		Containers: []corev1.Container{{
			Name: "env", Image: WorkloadImage,
			Resources: corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: name}}},
		}},
	}
	edit(&spec)
	_, err := client.CoreV1().Pods(Namespace).Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: spec}, metav1.CreateOptions{})
	return &Workload{client: client, name: name}, err
}

// Await waits until the pod meets a condition, and returns it.
func (w *Workload) Await(ctx context.Context, condition func(*corev1.Pod) bool) (pod *corev1.Pod, err error) {
	err = Await(ctx, "pod "+w.name, func(ctx context.Context) (bool, error) {
		pod, err = w.client.CoreV1().Pods(Namespace).Get(ctx, w.name, metav1.GetOptions{})
		return err == nil && condition(pod), err
	})
	return pod, err
}

// Delete deletes the pod and its claim, and waits until the pod is gone.
func (w *Workload) Delete(ctx context.Context) error {
	pods := w.client.CoreV1().Pods(Namespace)
	if err := errors.Join(
		pods.Delete(ctx, w.name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}),
		w.client.ResourceV1().ResourceClaims(Namespace).Delete(ctx, w.name, metav1.DeleteOptions{}),
	); err != nil {
		return err
	}
	return Await(ctx, "pod "+w.name+" to go", func(ctx context.Context) (bool, error) {
		_, err := pods.Get(ctx, w.name, metav1.GetOptions{})
		return apierrors.IsNotFound(err), nil
	})
}

// Scheduled reports whether the pod has a node.
func Scheduled(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

// Unschedulable reports whether the scheduler has tried, and found no devices.
func Unschedulable(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Reason == corev1.PodReasonUnschedulable && strings.Contains(c.Message, "cannot allocate all claims")
	})
}
