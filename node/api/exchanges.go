package api

// ExchangesPath lists exchanges by a [Page] as [Exchanges], of every vhost or of the parameter "vhost".
// ExchangesPath/{vhost}/{name}/route takes a [RouteQuestion] by POST, and answers with a [Route].
const ExchangesPath = Root + "/exchanges"

// DefaultExchange stands for the nameless one.
const DefaultExchange = "amq.default"

// BindingsPath lists bindings as [Bindings], by a [Page] that matches either end, and by "vhost".
const BindingsPath = Root + "/bindings"

// Exchanges is a page of them.
type Exchanges struct {
	Exchanges []Exchange `json:"exchanges"`
	Total     int        `json:"total"`
}

// An Exchange is its line in a list.
type Exchange struct {
	Vhost      string `json:"vhost"`
	Name       string `json:"name"`
	Type       string `json:"type"`
	Durable    bool   `json:"durable"`
	AutoDelete bool   `json:"auto_delete"`
	Internal   bool   `json:"internal"`
	// Delays is set for an x-delayed-message exchange, whose Type is the one that it routes by.
	Delays bool `json:"delays"`
	// Alternate gets what no binding takes.
	Alternate string `json:"alternate,omitempty"`
	Bindings  int    `json:"bindings"`
}

// Bindings is a page of them.
type Bindings struct {
	Bindings []Binding `json:"bindings"`
	Total    int       `json:"total"`
}

// A Binding leads from an exchange to a queue, or to another exchange.
type Binding struct {
	Vhost       string `json:"vhost"`
	Source      string `json:"source"`
	Destination string `json:"destination"`
	// DestinationType is "queue" or "exchange".
	DestinationType string         `json:"destination_type"`
	Key             string         `json:"key"`
	Arguments       map[string]any `json:"arguments,omitempty"`
}

// A RouteQuestion is a message that is not sent.
type RouteQuestion struct {
	Key     string            `json:"key"`
	Headers map[string]string `json:"headers,omitempty"`
	// TypedHeaders has those that are numbers, booleans or lists, which match no text.
	TypedHeaders map[string]any `json:"typed_headers,omitempty"`
}

// A Route is where that message would go. With no destination it would be dropped, or returned.
type Route struct {
	Destinations []Ref `json:"destinations"`
	// Hidden counts the destinations that the caller may not know of.
	Hidden int `json:"hidden"`
	// Notes are sentences on what else a publish would meet.
	Notes []string `json:"notes"`
}
