// Package stage runs the example driver as its manifests would, but without
// root or containers: pods are processes with their service account's token, and
// the kubelet's DRA code runs in this process.
package stage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
)

// These are as in the manifests.
const (
	Driver    = "devices.example.com"
	Namespace = "example-driver"
	RackLabel = "devices.example.com/rack"
)

// Stage is a cluster with the driver installed.
type Stage struct {
	*controlplane.ControlPlane
	*Installation
	// Dir holds the files of nodes and pods. Its name is short, for the sake of sockets.
	Dir string

	kubelets []*Kubelet
	pods     []*DriverPod
}

// New starts a control plane and applies the manifests. The stage has to be closed.
func New(ctx context.Context) (*Stage, error) {
	dir, err := os.MkdirTemp("", "sk")
	if err != nil {
		return nil, err
	}
	cp, err := controlplane.Start(controlplane.Options{Controllers: true, Scheduler: true})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	s := &Stage{ControlPlane: cp, Dir: dir}
	if s.Installation, err = Install(ctx, cp.Config); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close ends everything on the stage.
func (s *Stage) Close() error {
	for _, pod := range s.pods {
		pod.Kill()
	}
	for _, kubelet := range s.kubelets {
		kubelet.Stop()
	}
	return errors.Join(s.Stop(), os.RemoveAll(s.Dir))
}

// Pools returns the driver's slices by pool.
func (s *Stage) Pools(ctx context.Context) (map[string]judge.Pool, error) {
	list, err := s.Client.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: "spec.driver=" + Driver})
	if err != nil {
		return nil, err
	}
	pools := map[string]judge.Pool{}
	for i, slice := range list.Items {
		pools[slice.Spec.Pool.Name] = append(pools[slice.Spec.Pool.Name], &list.Items[i])
	}
	return pools, nil
}

// AwaitPool waits until a pool meets a condition.
func (s *Stage) AwaitPool(ctx context.Context, name string, condition func(judge.Pool) bool) error {
	return Await(ctx, "pool "+name, func(ctx context.Context) (bool, error) {
		pools, err := s.Pools(ctx)
		return err == nil && condition(pools[name]), err
	})
}

// Tainted returns the condition that a device has a taint.
func Tainted(device string) func(judge.Pool) bool {
	return func(pool judge.Pool) bool {
		return slices.ContainsFunc(pool.Devices(), func(d resourceapi.Device) bool { return d.Name == device && len(d.Taints) > 0 })
	}
}

// Await polls a condition, for at most two minutes.
func Await(ctx context.Context, what string, condition wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 2*time.Minute, true, condition); err != nil {
		return fmt.Errorf("wait for %s: %w", what, err)
	}
	return nil
}

func deployDir() string { return filepath.Join(controlplane.Root(), "examples", "driver", "deploy") }
