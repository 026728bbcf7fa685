package scheduler

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
)

// The answers are tested through package slicetest.
func TestEachFeatureOfTheAllocatorHasAGate(t *testing.T) {
	newest, err := release.New("1.38", nil)
	require.NoError(t, err)
	for member := range reflect.TypeFor[structured.Features]().Fields() {
		assert.True(t, newest.Knows(release.GateOfAllocator(member.Name)), "%s is not in the gates of package release", member.Name)
	}
}
