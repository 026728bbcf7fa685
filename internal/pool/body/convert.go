package body

import (
	"reflect"
	"slices"

	upstream "k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/utils/ptr"
)

// Upstream's structs gain fields with each release, named like their
// counterparts in the API. Pairing them by name publishes fields that did not
// exist when this was written.
var (
	poolFields  = pairFields[upstream.Pool]("AllNodes", "Generation", "Slices")
	sliceFields = pairFields[upstream.Slice]()
)

// FromPool returns one spec for each slice of a pool, sharing its memory. Lost
// names the fields that are set but have no place in a spec.
func FromPool(pool upstream.Pool) (specs []Spec, lost []string) {
	var common Spec
	lost = poolFields.copy(&common, &pool)
	if pool.AllNodes {
		common.AllNodes = ptr.To(true)
	}
	specs = make([]Spec, len(pool.Slices))
	for i := range pool.Slices {
		specs[i] = common
		lost = append(lost, sliceFields.copy(&specs[i], &pool.Slices[i])...)
	}
	return specs, lost
}

// ToPool is the reverse of [FromPool], for one spec.
func ToPool(spec Spec) upstream.Pool {
	pool := upstream.Pool{AllNodes: ptr.Deref(spec.AllNodes, false), Slices: make([]upstream.Slice, 1)}
	poolFields.copyBack(&pool, &spec)
	sliceFields.copyBack(&pool.Slices[0], &spec)
	return pool
}

// fieldPairs maps the fields of T to those of Spec.
type fieldPairs[T any] []fieldPair

type fieldPair struct {
	name     string
	from, to []int // to is nil if Spec has no such field
}

func pairFields[T any](except ...string) fieldPairs[T] {
	var pairs fieldPairs[T]
	for _, from := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if !from.IsExported() || slices.Contains(except, from.Name) {
			continue
		}
		pair := fieldPair{name: from.Name, from: from.Index}
		if to, ok := reflect.TypeFor[Spec]().FieldByName(from.Name); ok && to.Type == from.Type {
			pair.to = to.Index
		}
		pairs = append(pairs, pair)
	}
	return pairs
}

func (pairs fieldPairs[T]) copy(spec *Spec, source *T) (lost []string) {
	from, to := reflect.ValueOf(source).Elem(), reflect.ValueOf(spec).Elem()
	for _, pair := range pairs {
		switch value := from.FieldByIndex(pair.from); {
		case value.IsZero():
		case pair.to == nil:
			lost = append(lost, pair.name)
		default:
			to.FieldByIndex(pair.to).Set(value)
		}
	}
	return lost
}

func (pairs fieldPairs[T]) copyBack(source *T, spec *Spec) {
	for _, pair := range pairs {
		if pair.to != nil {
			reflect.ValueOf(source).Elem().FieldByIndex(pair.from).Set(reflect.ValueOf(spec).Elem().FieldByIndex(pair.to))
		}
	}
}
