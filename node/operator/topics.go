package operator

func (o *Operator) serveTopics() {}
