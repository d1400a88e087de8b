package api

// DefinitionsPath exports RabbitMQ's file of definitions, and imports one by POST, which answers with an [Imported].
// Both are for the whole cluster, or for the parameter "vhost".
const DefinitionsPath = Root + "/definitions"

// Imported is the outcome of an import.
type Imported struct {
	// Applied counts the items that changed something, and Unchanged those that had no need to.
	Applied   int       `json:"applied"`
	Unchanged int       `json:"unchanged"`
	Skipped   []Skipped `json:"skipped"`
}

// Skipped is an item that was not applied, or a part of one that was.
type Skipped struct {
	// Section is the item's list in the file, such as "policies".
	Section string `json:"section"`
	Vhost   string `json:"vhost,omitempty"`
	Name    string `json:"name"`
	// Partly is set if the rest of the item was applied.
	Partly bool   `json:"partly"`
	Reason string `json:"reason"`
}

// Add counts in the outcome of another part of the same import.
func (i *Imported) Add(part Imported) {
	i.Applied, i.Unchanged, i.Skipped = i.Applied+part.Applied, i.Unchanged+part.Unchanged, append(i.Skipped, part.Skipped...)
}
