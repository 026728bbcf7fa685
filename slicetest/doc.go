// Package slicetest gives the unit tests of a DRA driver a cluster in memory.
//
// client-go's fake clientset stores any ResourceSlice. A [Cluster] refuses slices
// and drops their fields as the API server of a chosen version does, and each of
// its nodes answers with the scheduler's own allocator:
//
//	cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
//	node := cluster.Node()
//	startDriver(t, cluster.Client(), node.Name())
//
//	node.WaitForOffer("gpu-0", "gpu-0-half-0", "gpu-0-half-1")
//	node.Use("gpu-0-half-0")
//	assert.False(t, node.CanAllocate("gpu-0"))
//
// It needs no binary, and does not care who publishes: this library, upstream's
// controller or the driver's own code. All but the [Kubelet] works inside a
// testing/synctest bubble.
//
// [Attach] puts the same questions to a real cluster, and [Node.CheckUpgrade] compares
// what is published with the driver's last release.
//
// Methods fail the test when they cannot do their job, so call them from the
// test's goroutine. The client is safe for concurrent use.
//
// # Naming devices
//
// Methods take a device as "device", "pool/device" or "driver/pool/device". A
// name that fits several devices of the node fails the test.
package slicetest
