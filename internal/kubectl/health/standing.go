package health

import (
	"slices"

	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
)

// standing drops the warnings whose cause the pool shows to have ended. The Event that
// would say so may be lost, and a driver does not know which devices are cordoned.
func standing(said []warning, pool *census.Pool) []warning {
	return slices.DeleteFunc(slices.Clone(said), func(w warning) bool {
		saysEmpty := w.reason == eventname.PoolEmptied || w.reason == eventname.NoDevicesOnOffer
		return saysEmpty && (driverOffers(pool) || allCordoned(pool))
	})
}

// driverOffers reports whether a device has no taint in its slice.
func driverOffers(pool *census.Pool) bool {
	return slices.ContainsFunc(pool.Devices, func(d census.Device) bool {
		return !slices.ContainsFunc(d.Taints, func(t census.Taint) bool { return t.Rule == "" })
	})
}

func allCordoned(pool *census.Pool) bool {
	return len(pool.Devices) > 0 && !slices.ContainsFunc(pool.Devices, func(d census.Device) bool { return !d.Cordoned() })
}
