package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/operator"
)

// byResource is what a route needs if it takes any login, and the operator checks the rights on each thing touched.
const byResource auth.Action = "by resource"

// operate answers with what a method of the operator calls back with. It is for routes that need [byResource].
func operate[A any](r *request, work func(o *operator.Operator, s *auth.Session, done func(A, error))) {
	if answer, err := consult(r, work); err != nil {
		r.refuse(err)
	} else {
		r.answer(http.StatusOK, answer)
	}
}

// consult is operate for a route that writes its own answer.
func consult[A any](r *request, work func(o *operator.Operator, s *auth.Session, done func(A, error))) (A, error) {
	answer, err := r.await(func(_ *broker.Broker, reply func(any, error)) {
		work(r.bridge.node.Operator(), r.session, func(answer A, err error) { reply(answer, err) })
	})
	typed, _ := answer.(A)
	return typed, err
}

// page reads the parameters of a list, or else answers with what is wrong.
func (r *request) page() (page api.Page, ok bool) {
	page.Limit = api.DefaultLimit
	switch {
	case !r.query(&page):
	case page.Offset < 0 || page.Limit < 1 || page.Limit > api.MaxLimit:
		r.refuse(fmt.Errorf("%w: give an offset from 0, and a limit from 1 to %d", api.ErrInvalid, api.MaxLimit))
	case page.Sort != "" && page.Sort != "name" && page.Sort != "lag":
		r.refuse(fmt.Errorf("%w: sort by name or by lag", api.ErrInvalid))
	default:
		return page, true
	}
	return page, false
}

// query sets a struct's fields from the parameters with their JSON names, or else answers with what is wrong.
func (r *request) query(into any) (ok bool) {
	given, target := r.URL.Query(), reflect.ValueOf(into).Elem()
	for _, field := range reflect.VisibleFields(target.Type()) {
		name := parameterName(field)
		if field.Anonymous || !given.Has(name) {
			continue
		}
		text, value := given.Get(name), target.FieldByIndex(field.Index)
		if value.Kind() == reflect.String {
			value.SetString(text)
		} else if json.Unmarshal([]byte(text), value.Addr().Interface()) != nil {
			r.refuse(fmt.Errorf("%w: %s cannot be %.40s", api.ErrInvalid, name, strconv.Quote(text)))
			return false
		}
	}
	return true
}

func parameterName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}
