package check

import (
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// DriverName checks the name of a driver, or the domain of an attribute.
func DriverName(name string, path *field.Path) field.ErrorList {
	if len(name) > resourceapi.DriverNameMaxLength {
		return field.ErrorList{field.TooLong(path, "", resourceapi.DriverNameMaxLength)}
	}
	return invalid(path, name, content.IsDNS1123Subdomain(strings.ToLower(name)))
}

// PoolName checks the name of a pool.
func PoolName(name string, path *field.Path) field.ErrorList {
	if len(name) > resourceapi.PoolNameMaxLength {
		return field.ErrorList{field.TooLong(path, "", resourceapi.PoolNameMaxLength)}
	}
	for part := range strings.SplitSeq(name, "/") {
		if errs := invalid(path, name, content.IsDNS1123Subdomain(part)); errs != nil {
			return errs
		}
	}
	return nil
}

// QualifiedName checks the name of an attribute or a capacity.
func QualifiedName(name resourceapi.QualifiedName, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	id := string(name)
	if domain, rest, qualified := strings.Cut(id, "/"); qualified {
		if strings.Contains(rest, "/") {
			return field.ErrorList{field.Invalid(path, id, "must have at most one slash, or no selector can refer to it")}
		}
		id, errs = rest, DriverName(domain, path)
	}
	if len(id) > resourceapi.DeviceMaxIDLength {
		errs = append(errs, field.TooLong(path, "", resourceapi.DeviceMaxIDLength))
	}
	return append(errs, invalid(path, id, content.IsCIdentifier(id))...)
}

// DNSLabel checks the name of a device, a counter set or a counter.
func DNSLabel(name string, path *field.Path) field.ErrorList {
	return invalid(path, name, content.IsDNS1123Label(name))
}

// LabelKey checks a name that has the form of a label's key.
func LabelKey(key string, path *field.Path) field.ErrorList {
	return invalid(path, key, content.IsLabelKey(key))
}

// LabelValue checks a text that has the form of a label's value.
func LabelValue(value string, path *field.Path) field.ErrorList {
	return invalid(path, value, content.IsLabelValue(value))
}

// invalid turns the messages of one of apimachinery's checks into errors.
func invalid(path *field.Path, value string, messages []string) field.ErrorList {
	var errs field.ErrorList
	for _, message := range messages {
		errs = append(errs, field.Invalid(path, value, message))
	}
	return errs
}
