package operator

type consumerState struct{}

func (o *Operator) serveConsumers() {}
