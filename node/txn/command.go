package txn

import (
	"errors"
	"fmt"
	"slices"

	"tercet/storage/codec"
)

const formatVersion = 1

const (
	// verbClaim gives the id to a new producer, or to its old one anew, and aborts what was under way.
	verbClaim byte = 16
	verbJoin  byte = 17
	verbEnd   byte = 18
	// verbExpire aborts the transaction of the ticket's serial number, and fences its producer.
	verbExpire byte = 19
	// verbForget removes an id that has not been used since the time in millis.
	verbForget byte = 20
)

// A command has every field, whatever its verb:
//
//	verb | version | ticket | spare | millis | commit | renew | parties
//
// Its result is a refusal's number or zero, a producer and a serial number.
type command struct {
	verb byte
	Ticket
	// spare is an unused producer id, or -1, for when the epochs of the present one run out.
	spare  int64
	millis int64
	// renew raises the epoch as a transaction ends, so that no late request can reach the next.
	commit, renew bool
	Parties
}

func (c command) encode() []byte {
	w := codec.Writer{Buf: []byte{c.verb, formatVersion}}
	c.Ticket.Write(&w)
	w.Int(c.spare)
	w.Int(c.millis)
	w.Bool(c.commit)
	w.Bool(c.renew)
	c.Parties.Write(&w)
	return w.Buf
}

func decodeCommand(encoded []byte) (command, error) {
	r := codec.NewReader(encoded)
	verb := r.Byte()
	r.Version(formatVersion)
	c := command{verb: verb, Ticket: ReadTicket(r), spare: r.Int(), millis: r.Int(), commit: r.Bool(), renew: r.Bool(), Parties: ReadParties(r)}
	if r.Finish() != nil || CheckName(c.Name) != nil {
		return command{}, codec.ErrMalformed
	}
	return c, nil
}

// refusals numbers the errors in results, from 1. Results are replicated state, so it only grows.
var refusals = []error{codec.ErrMalformed, ErrUnknown, ErrFenced, ErrInvalidState, ErrLimit, ErrBusy}

func encodeResult(t *Transaction, err error) []byte {
	w := codec.Writer{Buf: []byte{byte(1 + slices.IndexFunc(refusals, func(known error) bool { return errors.Is(err, known) }))}}
	if err != nil {
		t = &Transaction{}
	}
	t.Producer.Write(&w)
	w.Int(t.Serial)
	return w.Buf
}

func decodeResult(name string, result []byte) (Ticket, error) {
	r := codec.NewReader(result)
	code := int(r.Byte())
	ticket := Ticket{Name: name, Producer: ReadProducer(r), Serial: r.Int()}
	switch {
	case r.Finish() != nil || code > len(refusals):
		return Ticket{}, fmt.Errorf("the shard's answer: %w", codec.ErrMalformed)
	case code > 0:
		return Ticket{}, refusals[code-1]
	}
	return ticket, nil
}
