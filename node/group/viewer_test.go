package group

import (
	"strings"
	"testing"
)

// A prefixViewer sees the topics whose names start with it.
type prefixViewer string

func (v prefixViewer) Sees(topic string) bool { return strings.HasPrefix(topic, string(v)) }

func TestAConsumerIsAssignedOnlyWhatItSees(t *testing.T) {
	f := newFixture(t)
	f.catalog.set("open", 2)
	f.catalog.set("secret", 2)
	a, b := f.client("a"), f.client("b")
	a.next.Pattern, b.next.Pattern = new(".*"), new(".*")
	a.next.Viewer = prefixViewer("open")
	converge(a, b)
	a.has("100 101")
	b.has("200 201")

	b.next.Viewer = prefixViewer("open")
	converge(a, b)
	a.has("100")
	b.has("101")
}

func TestANewCoordinatorMovesNothingForViewersThatItHasYetToHear(t *testing.T) {
	f := newFixture(t)
	f.catalog.set("open", 2)
	f.catalog.set("secret", 2)
	a, b := f.client("a", "open", "secret"), f.client("b", "open", "secret")
	a.next.Viewer, b.next.Viewer = prefixViewer("open"), prefixViewer("open")
	converge(a, b)
	epoch := a.next.Generation
	f.failover()
	a.obey().obey().has("100")
	b.obey().has("101")
	equal(t, a.obey().next.Generation, epoch)
}
