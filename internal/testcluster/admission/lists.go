package admission

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// invalid turns the messages of one of apimachinery's checks into errors.
func invalid(value string, path *field.Path, check func(string) []string) field.ErrorList {
	var errs field.ErrorList
	for _, message := range check(value) {
		errs = append(errs, field.Invalid(path, value, message))
	}
	return errs
}

// unless returns the error if a rule does not hold.
func unless(holds bool, err *field.Error) field.ErrorList {
	if holds {
		return nil
	}
	return field.ErrorList{err}
}

func atMost(limit, actual int, path *field.Path) field.ErrorList {
	return unless(actual <= limit, field.TooMany(path, actual, limit))
}

func eachItem[T any](items []T, path *field.Path, check func(T, *field.Path) field.ErrorList) field.ErrorList {
	var errs field.ErrorList
	for i, item := range items {
		errs = append(errs, check(item, path.Index(i))...)
	}
	return errs
}

// eachEntry goes in key order, so that messages are stable.
func eachEntry[K ~string, V any](entries map[K]V, path *field.Path, check func(K, V, *field.Path) field.ErrorList) field.ErrorList {
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		errs = append(errs, check(key, entries[key], path.Key(string(key)))...)
	}
	return errs
}

func unique[T any](items []T, path *field.Path, key func(T) string) field.ErrorList {
	seen := sets.New[string]()
	return eachItem(items, path, func(item T, path *field.Path) field.ErrorList {
		repeated := seen.Has(key(item))
		seen.Insert(key(item))
		return unless(!repeated, field.Duplicate(path, key(item)))
	})
}

func itself(s string) string { return s }

func count(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(holds bool) bool { return !holds }))
}
