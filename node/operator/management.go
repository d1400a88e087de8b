package operator

func (o *Operator) serveManagement() {}
