// Package simulation runs the library through seeded inputs and faults on the
// in-memory server and a virtual clock, while pods allocate devices through
// Kubernetes' own allocator.
//
// It needs no real server, but lives here because its judge is the allocator of
// one Kubernetes release. The controller's stories use only the exported API. Those
// of the kubelet plugin, in the files named node, start what is behind package
// nodeplugin, because its sockets and files cannot follow a virtual clock.
package simulation
