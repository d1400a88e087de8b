package group

import "slices"

// A Viewer says which topics a consumer may know of, and so be assigned. Viewers are compared with ==, and one that
// differs from a consumer's last has the assignment worked out again. Nil sees every topic.
type Viewer interface {
	Sees(topic string) bool
}

// A sender is who sent a consumer's last beat. It is not replicated, so a new coordinator learns it from the next.
type sender struct {
	known  bool
	user   string
	viewer Viewer
}

// viewerOf guesses that a consumer it has yet to hear from sees what the last one did, so that a change of
// coordinator moves no partition.
func (g *consumerGroup) viewerOf(m *consumer) Viewer {
	if !m.sender.known {
		m.sender.viewer = g.lastViewer
	}
	return m.sender.viewer
}

func (g *consumerGroup) noteSender(m *consumer, beat Beat) {
	g.stale = g.stale || beat.Viewer != m.sender.viewer
	m.sender, g.lastViewer = sender{known: true, user: beat.User, viewer: beat.Viewer}, beat.Viewer
}

// belongsToOther is true only in a share group. A consumer's place may pass to a new user, as a static member's does.
func (m *consumer) belongsToOther(beat Beat) bool {
	return m != nil && beat.Shares && m.sender.known && m.sender.user != beat.User
}

// visible keeps the names that the viewer sees, in a slice of its own if that is not all.
func visible(viewer Viewer, names []string) []string {
	if viewer == nil {
		return names
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !viewer.Sees(name) })
}
