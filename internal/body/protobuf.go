package body

import (
	"fmt"
	"slices"
)

// message is an API type with generated protobuf code. That fails only for
// bytes which it did not write itself.
type message interface {
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
	Unmarshal([]byte) error
}

func appendMessage(buffer []byte, m message) []byte {
	start, size := len(buffer), m.Size()
	buffer = slices.Grow(buffer, size)[:start+size]
	if _, err := m.MarshalToSizedBuffer(buffer[start:]); err != nil {
		panic(fmt.Errorf("generated code failed to encode a %T: %w", m, err))
	}
	return buffer
}

func mustDecode(m message, encoded string) {
	if err := m.Unmarshal([]byte(encoded)); err != nil {
		panic(fmt.Errorf("generated code failed to decode its own %T: %w", m, err))
	}
}
