package fault

import (
	"fmt"
	"strings"
)

// MaxListed bounds the items in an error's text.
const MaxListed = 50

// List joins the first names, for an error's text.
func List(names []string) string {
	if len(names) > MaxListed {
		return fmt.Sprintf("%s, and %d more", strings.Join(names[:MaxListed], ", "), len(names)-MaxListed)
	}
	return strings.Join(names, ", ")
}
