package controller

import "github.com/slicekeeper/slicekeeper/internal/pool/input"

// Observer is implemented by the client of package slicetest. Input that fails the
// local checks never reaches a server, so a test can learn of it only from the controller.
type Observer interface {
	// ObserveController is called by [New] if the observer is the KubeClient.
	ObserveController(driver string, c *Controller)
}

// Settings returns those with which a pool was last submitted, if it was.
func (c *Controller) Settings(pool string) (settings input.Settings, submitted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	in := c.desired.Input(pool)
	if in == nil {
		return input.Settings{}, false
	}
	return in.Settings, true
}
