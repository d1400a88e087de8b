package operator

type messageState struct{}

func (o *Operator) serveMessages() {}
