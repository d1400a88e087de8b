package shard

type outbox struct{}

func (o *outbox) add(ID, uint64, Kind, []byte) {}
