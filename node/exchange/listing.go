package exchange

import (
	"maps"
	"slices"
)

// BuiltIn lists the exchanges that a vhost has without their being declared.
func (t *Table) BuiltIn(vhost string) (all []*Exchange) {
	for _, name := range slices.Sorted(maps.Keys(builtInTypes)) {
		if name := (Name{Vhost: vhost, Name: name}); name.BuiltIn() {
			all = append(all, t.Exchange(name))
		}
	}
	return all
}

// BindingCount counts the bindings that lead from an exchange.
func (t *Table) BindingCount(from Name) int {
	if v := t.exchanges[from]; v != nil {
		return len(v.out)
	}
	return 0
}
