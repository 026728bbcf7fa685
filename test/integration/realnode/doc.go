// Package realnode tests the example driver, as its manifests deploy it, under a
// real kubelet and container runtime.
//
// With SLICEKEEPER_NODE=guest it starts a QEMU guest (make test-node). With
// SLICEKEEPER_NODE=kind it uses a worker of the kind cluster in
// SLICEKEEPER_KUBECONFIG (make test-kind). Otherwise it is skipped.
package realnode
