package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/definitions"
	"tercet/node/operator"
)

// uploadTimeout is for the largest definitions, on a slow link.
const uploadTimeout = time.Minute

var definitionRoutes = []route{
	{pattern: "GET " + api.DefinitionsPath, needs: byResource, serve: exportDefinitions},
	{pattern: "POST " + api.DefinitionsPath, needs: byResource, serve: importDefinitions},
	managed("GET /api/definitions", exportDefinitions),
	managed("POST /api/definitions", importDefinitions),
	managed("GET /api/definitions/{vhost}", exportDefinitions),
	managed("POST /api/definitions/{vhost}", importDefinitions),
}

func (r *request) definitionsVhost() string {
	return cmp.Or(r.PathValue("vhost"), r.URL.Query().Get("vhost"))
}

// manager is the user's name, if it may export and import. Otherwise the request has been answered.
func (r *request) manager() (name string, ok bool) {
	name, err := consult(r, func(_ *operator.Operator, s *auth.Session, done func(string, error)) {
		done(s.User(), s.CheckManage(auth.Alter))
	})
	if errors.Is(err, auth.ErrDenied) && name == "" {
		err = errNoLogin
	}
	if err != nil {
		r.refuse(err)
	}
	return name, err == nil
}

func exportDefinitions(r *request) {
	if _, ok := r.manager(); !ok {
		return
	}
	operate(r, func(o *operator.Operator, s *auth.Session, done func(definitions.File, error)) {
		o.Export(s, r.definitionsVhost(), done)
	})
}

func importDefinitions(r *request) {
	importer, ok := r.manager()
	if !ok {
		return
	}
	if !r.bridge.importing.TryLock() {
		r.answer(http.StatusTooManyRequests, Refusal{"this node is importing other definitions; try again when it has finished"})
		return
	}
	defer r.bridge.importing.Unlock()
	control := http.NewResponseController(r.w)
	_ = control.SetReadDeadline(time.Now().Add(uploadTimeout)) // else the server's hold
	_ = control.SetWriteDeadline(time.Now().Add(uploadTimeout + requestTimeout))
	tooLarge := fmt.Sprintf("send at most %d MiB and %d items; 'tercet definitions import' sends a larger file in parts", definitions.MaxBytes>>20, definitions.MaxItems)
	text, ok := r.readJSON(definitions.MaxBytes, tooLarge)
	if !ok {
		return
	}
	items, err := definitions.Parse(text, definitions.MaxItems, importer)
	var report api.Imported
	if err == nil {
		report, err = r.importItems(items)
	}
	switch {
	case errors.Is(err, definitions.ErrTooMany):
		r.answer(http.StatusRequestEntityTooLarge, Refusal{tooLarge})
	case err != nil:
		r.refuse(err)
	case len(report.Skipped) == 0 && isManagement(r.URL.Path):
		r.w.WriteHeader(http.StatusNoContent)
	default:
		r.answer(http.StatusOK, report)
	}
}

func (r *request) importItems(items []definitions.Item) (api.Imported, error) {
	total, vhost, finished := api.Imported{Skipped: []api.Skipped{}}, r.definitionsVhost(), 0
	for _, batch := range definitions.Batches(items, operator.ImportBatch) {
		steps := make([]definitions.Step, len(batch))
		for i, item := range batch {
			steps[i] = item.Decode(vhost)
		}
		report, err := consult(r, func(o *operator.Operator, s *auth.Session, done func(api.Imported, error)) { o.Import(s, steps, done) })
		if err != nil {
			return total, fmt.Errorf("the import stopped after %d of %d items, and may be repeated: %w", finished, len(items), err)
		}
		total.Add(report)
		finished += len(batch)
	}
	return total, nil
}
