// Package resourceslice keeps a DRA driver's ResourceSlices equal to what the
// driver says it has.
//
// It replaces k8s.io/dynamic-resource-allocation/resourceslice, called upstream
// here: a program that calls [StartController] only changes its import. Kubelet
// plugins use package nodeplugin instead, because kubeletplugin.Helper starts
// upstream's controller by itself.
//
// # Submitting
//
// [Controller.PublishResources] states all pools, [Controller.UpdatePool] one,
// and [Controller.UpdateInventory] one that the library cuts into slices.
// Submitting never waits for the network, keeps no reference to its arguments
// and does not change them.
//
// Bad input hurts only its own pool. That pool stays usable and gains nothing,
// but devices that the input taints or leaves out go off offer.
//
// # Finding out
//
// [Controller.Wait], [Controller.Status] and [Controller.Ready] follow what the
// API server has stored, not what was sent to it.
package resourceslice
