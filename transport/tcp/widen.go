package tcp

func (c *conn) Widen(frames, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.window.Frames, c.window.Bytes = frames, bytes
	c.windowOpened.Signal()
}
