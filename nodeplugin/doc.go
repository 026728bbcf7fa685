// Package nodeplugin runs a DRA kubelet plugin whose ResourceSlices are
// published by package resourceslice.
//
// kubeletplugin.Helper starts upstream's controller when its PublishResources is
// called, so changing an import does not switch a plugin. [Start] keeps the
// Helper for gRPC and puts a [resourceslice.Controller] beside it.
//
// A plugin does not offer what the kubelet cannot prepare. If it loses its
// registration it registers again, and if that fails or the kubelet rejects it,
// it withdraws its slices until it is registered. [Config] adds device health,
// keeping devices in use published, and a single writer in rolling updates.
package nodeplugin
