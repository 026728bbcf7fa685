package main

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/slicekeeper/slicekeeper/slicetest"
)

func TestOffer(t *testing.T) {
	for name, connect := range map[string]func(*testing.T) *slicetest.Cluster{"in memory": simulate, "on a cluster": attach} {
		t.Run(name, func(t *testing.T) {
			node := connect(t).Node()
			node.WaitForOffer("widget-a1", "widget-b2")
			assert.True(t, node.CanAllocate("widget-a1", "widget-b2"))
			assert.False(t, node.CanAllocate("widget-c3"), "it fails its self-test")

			takeover := node.CheckUpgrade(slicetest.UpgradeOptions{Baseline: "testdata/released.yaml", IdentityAttribute: "serial"})
			assert.Empty(t, takeover.UnusablePools)
		})
	}
}

func TestPrepare(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
	node, d := cluster.Node(), start(t, cluster)
	node.WaitForOffer("widget-a1", "widget-b2")
	cluster.AssertNothingRefusedOrDropped()

	claim := node.Use("widget-b2")
	_, err := node.Kubelet().Prepare(claim)
	require.NoError(t, err)
	path := filepath.Join(d.cdiDir, specName(claim.UID))
	spec, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(spec), "DEVICE_b2=blue")

	require.NoError(t, node.Kubelet().Unprepare(claim))
	assert.NoFileExists(t, path)
}

func simulate(t *testing.T) *slicetest.Cluster {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
	start(t, cluster)
	return cluster
}

// start runs the driver with the widgets of deploy/driver.yaml.
func start(t *testing.T, cluster *slicetest.Cluster) *driver {
	kubelet := cluster.Node().Kubelet()
	d := &driver{node: cluster.Node().Name(), bus: t.TempDir(), cdiDir: t.TempDir(), registrarDir: kubelet.Dir(), dataDir: kubelet.Dir()}
	require.NoError(t, os.CopyFS(d.bus, fstest.MapFS{
		"a1.widget": {Data: []byte("red ok")},
		"b2.widget": {Data: []byte("blue ok")},
		"c3.widget": {Data: []byte("blue overheated")},
	}))
	ended := make(chan error)
	go func() { ended <- d.run(t.Context(), cluster.Client()) }()
	t.Cleanup(func() { assert.ErrorIs(t, <-ended, context.Canceled) })
	kubelet.Register(driverName)
	return d
}

// attach expects the driver to be deployed.
func attach(t *testing.T) *slicetest.Cluster {
	kubeconfig := os.Getenv("WIDGETS_KUBECONFIG")
	if kubeconfig == "" {
		t.Skip("needs WIDGETS_KUBECONFIG and WIDGETS_NODE")
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	return slicetest.Attach(t, kubernetes.NewForConfigOrDie(config), slicetest.AttachOptions{NodeName: os.Getenv("WIDGETS_NODE"), DriverName: driverName})
}
