package workqueue

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPoolsAreServedByPriorityThenInTurn(t *testing.T) {
	q := New(nil)
	defer q.ShutDown()
	for _, pool := range []string{"a", "b", "c", "d"} {
		q.Schedule(pool, Routine, 0)
	}
	q.Schedule("c", Repair, 0)
	q.Schedule("d", Urgent, 0)
	q.Schedule("d", Routine, 0)

	var order []string
	for q.Len() > 0 {
		pool, _ := q.Get()
		order = append(order, pool)
		q.Done(pool)
	}
	assert.Equal(t, []string{"d", "c", "a", "b"}, order)
	assert.Empty(t, q.lanes.wanted)
}
