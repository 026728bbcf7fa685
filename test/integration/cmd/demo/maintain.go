package main

import (
	"context"
	"errors"
	"fmt"
)

func (d *demo) maintain(ctx context.Context) error {
	fmt.Println("7. The administrator drains GPU 1, of which the second pod has a half, and then puts it back")
	if d.Minor < 37 {
		fmt.Println("   Left out: this needs the DeviceTaintRules of Kubernetes 1.37")
		return nil
	}
	if err := d.StartEviction(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- d.gpuNode.FinishEviction(ctx, "second") }()
	err := d.kubectl(ctx, "", 0, "drain", "node-b/gpu-1", "--reason=overheats", "--yes", "--timeout=2m")
	if err := errors.Join(err, <-ended); err != nil {
		return err
	}

	fmt.Println()
	if err := d.kubectl(ctx, "", 0, "pools", "node-b"); err != nil {
		return err
	}
	fmt.Println()
	return d.kubectl(ctx, "", 0, "uncordon", "node-b/gpu-1")
}
