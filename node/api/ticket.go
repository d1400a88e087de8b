package api

// TicketPath takes a POST with a user's login and no body, and answers with a [Ticket].
const TicketPath = Root + "/ticket"

// A Ticket stands for a login for 12 hours, on any node, as "Authorization: Bearer TICKET".
type Ticket struct {
	// User is empty for root, and for a caller that needs no login.
	User string `json:"user"`
	// Ticket is empty then too, and for a caller that came with one.
	Ticket string `json:"ticket"`
}
