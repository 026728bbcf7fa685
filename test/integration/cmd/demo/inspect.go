package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/slicekeeper/slicekeeper/internal/kubectl"
)

const rulesToTry = `version: v1
rules:
- name: gpu-1
  nodes: [node-b]
  devices: [gpu-1, gpu-1-half-*]
  action: Withhold
- name: typo
  match: device.attributes["devices.example.com"].szie == "sixth"
  action: Withhold
- name: wrong-type
  match: device.attributes["devices.example.com"].gpu == "7"
  action: Withhold
`

func (d *demo) inspect(ctx context.Context) error {
	fmt.Println("6. An administrator looks at the pools, and tries three new rules before applying them")
	if err := d.kubectl(ctx, "", 0, "pools"); err != nil {
		return err
	}
	fmt.Println()
	return d.kubectl(ctx, rulesToTry, 1, "rules", "check", "-f", "-")
}

// kubectl shows what the plugin prints.
func (d *demo) kubectl(ctx context.Context, stdin string, wantStatus int, args ...string) error {
	fmt.Println("   $ kubectl slicekeeper", strings.Join(args, " "))
	var out strings.Builder
	status := kubectl.Run(ctx, "demo", append(args, "--kubeconfig", d.Kubeconfig), kubectl.Streams{In: strings.NewReader(stdin), Out: &out, Err: &out})
	for line := range strings.Lines(out.String()) {
		fmt.Println(strings.TrimRight("   "+line, " \n"))
	}
	if status != wantStatus {
		return fmt.Errorf("the plugin's exit status is %d, not %d", status, wantStatus)
	}
	return nil
}
