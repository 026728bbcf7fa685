package resourceslice_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// These measure only the submitting call. make bench measures all the rest.

func submitted(b *testing.B, count int) (*resourceslice.Controller, *resourceslice.DriverResources) {
	pools := map[string]resourceslice.Pool{}
	for i := range count {
		pools[fmt.Sprint("p", i)] = fixture.SharedPool(1, 8)
	}
	c, err := resourceslice.New(resourceslice.Options{DriverName: driver, KubeClient: fake.NewSimpleClientset(), Resources: set(pools)})
	require.NoError(b, err)
	b.ReportAllocs()
	return c, set(pools)
}

func BenchmarkUpdate(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("pools=", count), func(b *testing.B) {
			c, resources := submitted(b, count)
			for i := 0; b.Loop(); i++ {
				fixture.SetString(&resources.Pools["p0"].Slices[0].Devices[0], "model", fmt.Sprint(i))
				c.Update(resources)
			}
		})
	}
}

func BenchmarkUpdatePool(b *testing.B) {
	for _, count := range []int{10, 10_000} {
		b.Run(fmt.Sprint("pools=", count), func(b *testing.B) {
			c, _ := submitted(b, count)
			pool := fixture.SharedPool(1, 8)
			for i := 0; b.Loop(); i++ {
				fixture.SetString(&pool.Slices[0].Devices[0], "model", fmt.Sprint(i))
				require.NoError(b, c.UpdatePool("p0", pool))
			}
		})
	}
}
