// Package planner holds the planner's property tests. They need no server, but
// live here because their judge is the allocator of one Kubernetes release.
package planner
