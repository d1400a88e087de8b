package operator

type clusterState struct{}

func (o *Operator) serveCluster() {}
