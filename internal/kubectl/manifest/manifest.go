// Package manifest reads Kubernetes objects from files of YAML or JSON.
package manifest

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"strings"
)

// ReadFile reads a file, or for "-" standard input.
func ReadFile(path string, stdin io.Reader, limit int64) (string, error) {
	var text strings.Builder
	in := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer func() { _ = file.Close() }()
		in = file
		if info, err := file.Stat(); err == nil {
			text.Grow(int(min(info.Size(), limit)))
		}
	}
	size, err := io.Copy(&text, io.LimitReader(in, limit+1))
	if size > limit {
		return "", fmt.Errorf("%s is too large: the limit is %d MiB", path, limit>>20)
	}
	return text.String(), err
}

// Object is one object of a file.
type Object struct {
	Kind string
	JSON []byte
	// where is its place in the file.
	where string
}

// hugeExponent is the end of a quantity that would take hours to read, since all its digits are written out.
var hugeExponent = regexp.MustCompile(`[eE][-+]?0*[1-9][0-9]{6,}`)

// Decode fills in an API type, or a struct with some of its fields.
func (o Object) Decode(into any) error {
	if err := o.decode(into); err != nil {
		return fmt.Errorf("%s in %s: %w", o.Kind, o.where, err)
	}
	return nil
}

func (o Object) decode(into any) error {
	// Such text is harmless in a UID or an attribute. If it is spoilt, only a quantity takes offence.
	if hugeExponent.Match(o.JSON) {
		scratch := reflect.New(reflect.TypeOf(into).Elem()).Interface()
		err := json.Unmarshal(hugeExponent.ReplaceAllLiteral(o.JSON, []byte("?")), scratch)
		if err != nil {
			return fmt.Errorf("a quantity has an exponent of more than six digits, or %w", err)
		}
	}
	return json.Unmarshal(o.JSON, into)
}
