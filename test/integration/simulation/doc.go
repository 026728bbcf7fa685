// Package simulation runs the library through seeded inputs and faults on the
// in-memory server and a virtual clock, while pods allocate devices through
// Kubernetes' own allocator.
//
// It needs no real server, but lives here because its judge is the allocator of
// one Kubernetes release. It uses only the library's exported API.
package simulation
