// Package check holds the checks of single values that are the same in every
// release of Kubernetes. Package validate builds the library's local checks from
// them, and package admission its model of one release's server.
package check

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// AtMost checks the length of a list or a map.
func AtMost(limit, actual int, path *field.Path) field.ErrorList {
	if actual > limit {
		return field.ErrorList{field.TooMany(path, actual, limit)}
	}
	return nil
}

// EachItem checks the items of a list.
func EachItem[T any](items []T, path *field.Path, check func(T, *field.Path) field.ErrorList) field.ErrorList {
	var errs field.ErrorList
	for i, item := range items {
		errs = append(errs, check(item, path.Index(i))...)
	}
	return errs
}

// EachEntry checks the entries of a map in key order, so that messages are stable.
func EachEntry[K ~string, V any](entries map[K]V, path *field.Path, check func(K, V, *field.Path) field.ErrorList) field.ErrorList {
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		errs = append(errs, check(key, entries[key], path.Key(string(key)))...)
	}
	return errs
}

// Unique checks that no two items have the same key.
func Unique[T any](items []T, path *field.Path, key func(T) string) field.ErrorList {
	var errs field.ErrorList
	seen := sets.New[string]()
	for i, item := range items {
		if seen.Has(key(item)) {
			errs = append(errs, field.Duplicate(path.Index(i), key(item)))
		}
		seen.Insert(key(item))
	}
	return errs
}

// Distinct checks that no string appears twice.
func Distinct(items []string, path *field.Path) field.ErrorList {
	return Unique(items, path, func(item string) string { return item })
}

// Count returns how many conditions are true, for fields that exclude each other.
func Count(conditions ...bool) int {
	n := 0
	for _, condition := range conditions {
		if condition {
			n++
		}
	}
	return n
}
