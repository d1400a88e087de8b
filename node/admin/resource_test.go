package admin

import (
	"cmp"
	"net/http"
	"strings"
	"testing"

	"tercet/node/auth"
)

// A resourceTable has a row for each route of one subject, in an order in which they all succeed.
type resourceTable struct {
	// prepare makes what the rows need, as root. Each thing has "subject" in its name.
	prepare func(n *testNode)
	rows    []resourceRow
}

type resourceRow struct {
	pattern string
	// call is the pattern filled in, if it has anything to fill.
	call, body string
	// code is what a user with every right gets, if not 200.
	code int
	// filters marks a list, from which a user without rights gets nothing. Otherwise that user is refused.
	filters bool
	// public marks a route that needs no login.
	public bool
	// anyUser marks one that needs a login, and no right.
	anyUser bool
}

var resourceTables = map[string]*resourceTable{
	"cluster": &clusterRequests, "topics": &topicRequests, "consumers": &consumerRequests,
	"messages": &messageRequests, "management": &managementRequests, "console": &consoleRequests,
}

func TestEveryRouteChecksWhatItTouches(t *testing.T) {
	for name, table := range resourceTables {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := startNode(t, auth.Required)
			n.addUser("stranger")
			n.expect(http.StatusOK, root, "POST "+UsersPath, `{"name":"boss","password":"password of boss","admin":true}`)
			if table.prepare != nil {
				table.prepare(n)
			}
			for _, row := range table.rows {
				row.try(n)
			}
		})
	}
}

func (row resourceRow) try(n *testNode) {
	call, code := cmp.Or(row.call, row.pattern), cmp.Or(row.code, http.StatusOK)
	if row.public {
		n.expect(code, nobody, call, row.body)
		return
	}
	n.expect(http.StatusUnauthorized, nobody, call, row.body)
	n.expect(http.StatusUnauthorized, user("unknown"), call, row.body)
	if !row.filters && !row.anyUser {
		n.expect(http.StatusForbidden, user("stranger"), call, row.body)
	} else if seen := n.expect(code, user("stranger"), call, row.body); strings.Contains(seen, "subject") {
		n.t.Errorf("%s shows a stranger %.300s", call, seen)
	}
	seen := n.expect(code, user("boss"), call, row.body)
	if n.checkDescribed(row.pattern, row.body, code, seen); row.filters && !strings.Contains(seen, "subject") {
		n.t.Errorf("%s shows an administrator only %.300s", call, seen)
	}
}
