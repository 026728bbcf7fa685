package body

import (
	"fmt"
	"math"
	"slices"
)

// message is an API type with generated protobuf code. That fails only for
// bytes which it did not write itself.
type message interface {
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
	Unmarshal([]byte) error
}

// Unlimited is above the size of any encoding, and can be added to one.
const Unlimited = math.MaxInt / 2

// encoder collects messages as long as they fit in a limit.
type encoder struct {
	buffer []byte
	limit  int
	// overflowed is set once a message has been left out.
	overflowed bool
}

func (e *encoder) reset(limit int) { *e = encoder{buffer: e.buffer[:0], limit: limit} }

func (e *encoder) message(m message) {
	start, size := len(e.buffer), m.Size()
	if start+size > e.limit {
		e.overflowed = true
		return
	}
	e.buffer = slices.Grow(e.buffer, size)[:start+size]
	if _, err := m.MarshalToSizedBuffer(e.buffer[start:]); err != nil {
		panic(fmt.Errorf("generated code failed to encode a %T: %w", m, err))
	}
}

func mustDecode(m message, encoded string) {
	if err := m.Unmarshal([]byte(encoded)); err != nil {
		panic(fmt.Errorf("generated code failed to decode its own %T: %w", m, err))
	}
}
