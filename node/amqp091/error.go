package amqp091

import (
	"fmt"
	"strings"
)

// A Code is a reply code.
type Code uint16

// The codes.
const (
	Success            Code = 200
	NoRoute            Code = 312
	ConnectionForced   Code = 320
	AccessRefused      Code = 403
	NotFound           Code = 404
	ResourceLocked     Code = 405
	PreconditionFailed Code = 406
	FrameError         Code = 501
	SyntaxError        Code = 502
	CommandInvalid     Code = 503
	ChannelError       Code = 504
	UnexpectedFrame    Code = 505
	ResourceError      Code = 506
	NotAllowed         Code = 530
	NotImplemented     Code = 540
	InternalError      Code = 541
)

var codeNames = map[Code]string{
	Success: "REPLY_SUCCESS", NoRoute: "NO_ROUTE", ConnectionForced: "CONNECTION_FORCED", AccessRefused: "ACCESS_REFUSED",
	NotFound: "NOT_FOUND", ResourceLocked: "RESOURCE_LOCKED", PreconditionFailed: "PRECONDITION_FAILED",
	FrameError: "FRAME_ERROR", SyntaxError: "SYNTAX_ERROR", CommandInvalid: "COMMAND_INVALID", ChannelError: "CHANNEL_ERROR",
	UnexpectedFrame: "UNEXPECTED_FRAME", ResourceError: "RESOURCE_ERROR", NotAllowed: "NOT_ALLOWED",
	NotImplemented: "NOT_IMPLEMENTED", InternalError: "INTERNAL_ERROR",
}

// Name is what a reply text starts with. Clients match it.
func (c Code) Name() string { return codeNames[c] }

// ClosesConnection is false for a code that closes only its channel.
func (c Code) ClosesConnection() bool { return c == ConnectionForced || c >= FrameError }

// Errorf returns an error with this code.
func (c Code) Errorf(format string, args ...any) *Error {
	return &Error{Code: c, Cause: fmt.Sprintf(format, args...)}
}

// An Error is a reason to close a channel or a connection.
type Error struct {
	Code  Code
	Cause string
	// Method is the one that failed, if the sender of the error knows it.
	Method MethodID
}

func (e *Error) Error() string { return e.Code.Name() + " - " + e.Cause }

// Reason is the error as a close method carries it: valid UTF-8, cut to a short string.
func (e *Error) Reason() Reason {
	text := strings.ToValidUTF8(e.Error(), "?")
	if len(text) > MaxShortString {
		text = strings.ToValidUTF8(text[:MaxShortString-3], "") + "..."
	}
	return Reason{Code: e.Code, Text: text, Method: e.Method}
}
