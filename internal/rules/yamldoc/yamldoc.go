// Package yamldoc splits YAML as tools write it into its documents and objects.
package yamldoc

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Split returns the root of each document that has content. Templates leave
// empty ones around it.
func Split(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.ShortTag() != "!!null" {
			roots = append(roots, root)
		}
	}
}
