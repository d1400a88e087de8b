package partition

// Measure returns the bytes of the batches that the partition holds, from the first that this node has.
func (r *Reader) Measure(p *Partition, done func(bytes int64, err error)) {
	v, written, compacted := p.view(r.Store.Index), p.written, p.plan != Plan{}
	var bytes int64
	var err error
	r.Loop.Offload(func() {
		err = v.walk(v.start, func(e extent) bool {
			if bytes += int64(e.size()); !compacted {
				bytes = written - e.position
			}
			return compacted
		})
	}, func() { done(bytes, err) })
}
