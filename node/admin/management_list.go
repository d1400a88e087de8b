package admin

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tercet/node/auth"
	"tercet/node/operator"
)

// The limits on a list's parameters. Those on a page are RabbitMQ's.
const (
	defaultPageSize = 100
	maxPageSize     = 500
	maxFilterBytes  = 512
	maxColumns      = 64
)

// An object is one of RabbitMQ's. It is a map, since a caller may choose among its fields.
type object = map[string]any

// A listing is what RabbitMQ's parameters ask of a list.
type listing struct {
	// page is 0 for the whole list as an array. As in RabbitMQ, only pages are filtered.
	page, size int
	name       *regexp.Regexp
	sort       []string
	reverse    bool
	columns    [][]string
}

func (l listing) matches(name string) bool { return l.name == nil || l.name.MatchString(name) }

// listing reads those parameters, or else answers with what is wrong.
func (r *request) listing() (l listing, ok bool) {
	given := r.URL.Query()
	l.reverse = given.Get("sort_reverse") == "true"
	if field := given.Get("sort"); field != "" {
		l.sort = strings.Split(field, ".")
	}
	for _, column := range strings.FieldsFunc(given.Get("columns"), func(r rune) bool { return r == ',' }) {
		l.columns = append(l.columns, strings.Split(column, "."))
	}
	name := given.Get("name")
	if len(l.columns) > maxColumns || len(name) > maxFilterBytes {
		r.answer(http.StatusBadRequest, Refusal{fmt.Sprintf("give at most %d columns, and a name of %d bytes", maxColumns, maxFilterBytes)})
		return l, false
	}
	if !given.Has("page") {
		return l, true
	}
	l.page, _ = strconv.Atoi(given.Get("page"))
	l.size, _ = strconv.Atoi(cmp.Or(given.Get("page_size"), strconv.Itoa(defaultPageSize)))
	if l.page < 1 || l.size < 1 || l.size > maxPageSize {
		r.answer(http.StatusBadRequest, rabbitRefusal{"invalid_pagination_parameters", fmt.Sprintf("give a page from 1, and a page_size from 1 to %d", maxPageSize)})
		return l, false
	}
	if given.Get("use_regex") != "true" {
		name = regexp.QuoteMeta(name)
	}
	var err error
	if l.name, err = regexp.Compile("(?i)" + name); err != nil {
		r.answer(http.StatusBadRequest, Refusal{"name: " + err.Error()})
	}
	return l, err == nil
}

func lookUp(o object, field []string) (value any, found bool) {
	if value, found = o[field[0]]; len(field) == 1 {
		return value, found
	}
	inner, _ := value.(object)
	return lookUp(inner, field[1:])
}

// choose keeps the columns that were asked for.
func (l listing) choose(whole object) object {
	if len(l.columns) == 0 {
		return whole
	}
	chosen := object{}
	for _, column := range l.columns {
		value, found := lookUp(whole, column)
		if !found {
			continue
		}
		into, last := chosen, len(column)-1
		for _, name := range column[:last] {
			if into[name] == nil {
				into[name] = object{}
			}
			into, _ = into[name].(object)
		}
		into[column[last]] = value
	}
	return chosen
}

func sortByField[T any](items []T, field []string, render func(T) object) {
	type keyed struct {
		item   T
		number float64
		text   string
	}
	all := make([]keyed, len(items))
	for i, item := range items {
		value, _ := lookUp(render(item), field)
		all[i] = keyed{item: item, text: fmt.Sprint(value)}
		if _, isText := value.(string); !isText {
			all[i].number, _ = strconv.ParseFloat(all[i].text, 64) // what is no number goes by its text
		}
	}
	slices.SortStableFunc(all, func(a, b keyed) int { return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.text, b.text)) })
	for i := range all {
		items[i] = all[i].item
	}
}

// answerList renders one item at a time, so that a long list takes little memory.
func answerList[T any](r *request, l listing, items []T, name func(T) string, render func(T) object) {
	total := len(items)
	items = slices.DeleteFunc(items, func(item T) bool { return !l.matches(name(item)) })
	if l.sort != nil {
		sortByField(items, l.sort, render)
	}
	if l.reverse {
		slices.Reverse(items)
	}
	if l.page > 0 {
		answerPage(r, l, items, total, render)
		return
	}
	r.beginJSON(http.StatusOK)
	out := bufio.NewWriter(r.w)
	encoder := json.NewEncoder(out)
	_ = out.WriteByte('[') // it fails only if the client has gone
	for i, item := range items {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		if encoder.Encode(l.choose(render(item))) != nil {
			return
		}
	}
	_, _ = out.WriteString("]\n")
	_ = out.Flush()
}

func answerPage[T any](r *request, l listing, items []T, total int, render func(T) object) {
	pages := (len(items) + l.size - 1) / l.size
	if l.page > max(pages, 1) {
		r.answer(http.StatusBadRequest, rabbitRefusal{"page_out_of_range", fmt.Sprintf("there are %d pages of %d", pages, l.size)})
		return
	}
	page := []object{}
	for _, item := range items[(l.page-1)*l.size : min(l.page*l.size, len(items))] {
		page = append(page, l.choose(render(item)))
	}
	r.answer(http.StatusOK, object{
		"items": page, "item_count": len(page), "filtered_count": len(items), "total_count": total,
		"page": l.page, "page_count": pages, "page_size": l.size,
	})
}

// listed is a route for a list, which find makes on the loop. A vhost in its path must be one that the user may open.
func listed[T any](pattern string, find finder[[]T], name func(T) string, render func(T) object) route {
	return managed(pattern, func(r *request) {
		l, ok := r.listing()
		if !ok {
			return
		}
		if items, err := find.run(r); err != nil {
			r.refuse(err)
		} else {
			answerList(r, l, items, name, render)
		}
	})
}

// shown is [listed] for one thing.
func shown[T any](pattern string, find finder[T], render func(T) object) route {
	return managed(pattern, func(r *request) {
		l, ok := r.listing()
		if !ok {
			return
		}
		if item, err := find.run(r); err != nil {
			r.refuse(err)
		} else {
			r.answer(http.StatusOK, l.choose(render(item)))
		}
	})
}

// A finder asks the operator for what a request names. It runs on the loop, so it must not answer the request.
type finder[A any] func(r *request, o *operator.Operator, done func(A, error))

func (find finder[A]) run(r *request) (A, error) {
	return consult(r, func(o *operator.Operator, s *auth.Session, done func(A, error)) {
		if vhost := r.PathValue("vhost"); vhost != "" {
			if err := o.CheckVhost(s, vhost); err != nil {
				done(*new(A), err)
				return
			}
		}
		find(r, o, done)
	})
}
