package admin

import (
	"tercet/node/api"
	"tercet/node/broker"
	"tercet/node/console"
)

// The console's files need no login, since they hold no data and have the login form.
var consoleRoutes = []route{
	{pattern: "GET /{$}", serve: func(r *request) { console.Serve(r.w, r.Request, "") }},
	{pattern: "GET /console/{file...}", serve: func(r *request) { console.Serve(r.w, r.Request, r.PathValue("file")) }},
	{pattern: "POST " + api.TicketPath, needs: byResource, serve: func(r *request) {
		r.call(func(_ *broker.Broker, reply func(any, error)) {
			reply(api.Ticket{User: r.session.User(), Ticket: r.session.Ticket()}, nil)
		})
	}},
}
