package exchange

import "strings"

// The wildcards in a topic exchange's patterns.
const (
	oneWord  = "*"
	anyWords = "#"
)

// A word is a node in the trie of a topic exchange's patterns. Every one but the root has edges or children.
type word struct {
	children map[string]*word
	// edges has the bindings whose patterns end here.
	edges   edgeList
	repeats bool
	visited uint64
}

// wordsOf gives no words for the empty key, though an empty word counts anywhere else.
func wordsOf(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func (w *word) add(e *edge) {
	for _, text := range wordsOf(e.Key) {
		if w.children == nil {
			w.children = map[string]*word{}
		}
		if w.children[text] == nil {
			w.children[text] = &word{repeats: text == anyWords}
		}
		w = w.children[text]
	}
	w.edges.add(e, slotIndex)
}

func (w *word) remove(e *edge, rest []string) {
	if len(rest) == 0 {
		w.edges.remove(e, slotIndex)
		return
	}
	child := w.children[rest[0]]
	if child.remove(e, rest[1:]); len(child.edges)+len(child.children) == 0 {
		delete(w.children, rest[0])
	}
}

// matchWords returns the ends of the patterns that match a key. It follows all of them at once, a word at a
// time, so no pattern can make it backtrack.
func (r *routing) matchWords(root *word, key string) []*word {
	step := func(advance func()) {
		r.table.visit++
		r.next = r.next[:0]
		advance()
		r.states, r.next = r.next, r.states
	}
	step(func() { r.occupy(root) })
	for _, text := range wordsOf(key) {
		step(func() {
			for _, w := range r.states {
				if w.repeats {
					r.occupy(w)
				}
				r.occupy(w.children[text])
				r.occupy(w.children[oneWord])
			}
		})
	}
	return r.states
}

// occupy adds a state to the next step, with those that follow from it by matching no word.
func (r *routing) occupy(w *word) {
	for ; w != nil && w.visited != r.table.visit; w = w.children[anyWords] {
		w.visited, r.next = r.table.visit, append(r.next, w)
	}
}
