package resourceslice

import (
	"time"

	resourceapi "k8s.io/api/resource/v1"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// These are aliases because drivers use the types in their own interfaces.
type (
	// DriverResources is the whole set of a controller's pools.
	DriverResources = upstream.DriverResources
	// Pool is a pool that the driver has cut into slices. Without any slice it
	// is not published; an empty pool has one empty slice.
	Pool = upstream.Pool
	// Slice is the content of one ResourceSlice.
	Slice = upstream.Slice
	// Owner owns a controller's slices. Package owner builds one.
	Owner = upstream.Owner
	// DroppedFieldsError says that the server stored less than it was sent.
	DroppedFieldsError = upstream.DroppedFieldsError
)

const (
	// DefaultSyncDelay is the default of [Options].SyncDelay.
	DefaultSyncDelay = 30 * time.Second
	// DefaultMutationCacheTTL exists for compatibility with upstream.
	//
	// Deprecated: [Options].MutationCacheTTL has no effect.
	DefaultMutationCacheTTL = time.Minute
)

// Stats counts a controller's successful writes. Dry runs are not writes.
type Stats struct {
	NumCreates int64
	NumUpdates int64
	NumDeletes int64
}

// GetStats returns the counts so far.
func (c *Controller) GetStats() Stats {
	creates, updates, deletes := c.core().Writes()
	return Stats{NumCreates: creates, NumUpdates: updates, NumDeletes: deletes}
}

// DevicesDeepEqual compares devices while ignoring what storing them changes:
// how a quantity is spelled, and a taint's time if it is unset on either side
// or differs by at most a second.
func DevicesDeepEqual(a, b []resourceapi.Device) bool {
	return body.Semantic.DeepEqual(a, b)
}
