package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"tercet/node/api"
)

var update = flag.Bool("update", false, "rewrite docs/openapi.json")

const openAPIFile = "../../docs/openapi.json"

const apiDescription = "Any node answers for the whole cluster. A name in a path is one percent-encoded segment, so the vhost `/` is `%2F`. " +
	"Times are Unix milliseconds. A body may have 64 KiB unless its route says otherwise, and an unknown field is refused. " +
	"A cluster without a secret needs no login. A client certificate is a login too."

// operationKey is a pattern without [api.Root].
func operationKey(pattern string) string { return strings.Replace(pattern, " "+api.Root, " ", 1) }

func TestOpenAPIDescribesEveryRoute(t *testing.T) {
	schemas, paths, described := newSchemaSet(t, "api", "admin", "auth", "exchange"), map[string]object{}, 0
	for _, to := range routes(&bridge{}) {
		method, path, _ := strings.Cut(to.pattern, " ")
		if !isVersioned(path) {
			continue
		}
		op, found := operations[operationKey(to.pattern)]
		if !found {
			t.Fatalf("add %q to the operations", operationKey(to.pattern))
		}
		if described++; paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(method)] = op.render(schemas, to, path)
	}
	if described != len(operations) {
		t.Errorf("%d operations have no route", len(operations)-described)
	}
	refusal := jsonContent(schemas, Refusal{}, false)
	refusal["description"] = "400: invalid. 401: no valid login. 403: no right. 404: no such thing. 409: not possible as things stand. " +
		"503: try again, or another node; a change may have been made."
	text, err := json.MarshalIndent(struct {
		Version    string   `json:"openapi"`
		Info       object   `json:"info"`
		Security   []object `json:"security"`
		Paths      any      `json:"paths"`
		Components object   `json:"components"`
	}{
		"3.1.0", object{"title": "Tercet", "version": "1", "description": apiDescription},
		[]object{{"password": []string{}}, {"token": []string{}}, {}}, paths,
		object{"schemas": schemas.schemas, "responses": object{"Refusal": refusal}, "securitySchemes": object{
			"password": object{"type": "http", "scheme": "basic"},
			"token":    object{"type": "http", "scheme": "bearer", "description": "A ticket, or root's token."},
		}},
	}, "", " ")
	if text = append(text, '\n'); err == nil && *update {
		err = os.WriteFile(openAPIFile, text, 0o644)
	} else if served := expect(t, newHandler(fakeNode(nil), time.Minute), "GET", api.OpenAPIPath, http.StatusOK); served != string(text) {
		t.Error("docs/openapi.json is stale; run: go test ./node/admin -run OpenAPI -update")
	}
	if err != nil {
		t.Fatal(err)
	}
}

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

func (op operation) render(schemas *schemaSet, to route, path string) object {
	answer := jsonContent(schemas, op.answer, false)
	answer["description"] = "Success."
	rendered := object{
		"operationId": op.id, "summary": op.summary, "tags": strings.Split(strings.TrimSuffix(path, ".json"), "/")[3:4],
		"responses": object{fmt.Sprint(cmp.Or(op.code, http.StatusOK)): answer, "default": object{"$ref": "#/components/responses/Refusal"}},
	}
	switch to.needs {
	case "":
		rendered["security"] = []object{}
	case byResource:
	default:
		op.notes += fmt.Sprintf(" It needs `%s` on the cluster.", to.needs)
	}
	if op.notes != "" {
		rendered["description"] = strings.TrimSpace(op.notes)
	}
	if op.body != nil {
		body := jsonContent(schemas, op.body, true)
		body["required"], rendered["requestBody"] = true, body
	}
	var parameters []object
	for _, found := range pathParameter.FindAllStringSubmatch(path, -1) {
		parameters = append(parameters, object{"name": found[1], "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	for _, field := range jsonFields(reflect.TypeOf(cmp.Or(op.query, any(struct{}{})))) {
		parameter := object{"name": parameterName(field), "in": "query", "schema": schemas.of(field.Type, true)}
		parameters = append(parameters, schemas.describe(parameter, commentKey(reflect.TypeOf(op.query), field)))
	}
	if parameters != nil {
		rendered["parameters"] = parameters
	}
	return rendered
}

func jsonContent(schemas *schemaSet, value any, sent bool) object {
	return object{"content": object{"application/json": object{"schema": schemas.of(reflect.TypeOf(value), sent)}}}
}

// checkDescribed holds a call that has succeeded to its operation, if it has one.
func (n *testNode) checkDescribed(pattern, body string, code int, answer string) {
	n.t.Helper()
	op, found := operations[operationKey(pattern)]
	if !found || code/100 != 2 {
		return
	}
	if code != cmp.Or(op.code, http.StatusOK) || (op.body == nil) != (body == "") {
		n.t.Errorf("%s took %q and gave %d, unlike its operation", pattern, body, code)
	} else if op.body != nil {
		n.decodeAs(op.body, body)
	}
	// Encoding it again shows a required field that is missing.
	again, _ := json.Marshal(n.decodeAs(op.answer, answer)) // it came from JSON
	if _, free := op.answer.(object); !free && !bytes.Equal(again, bytes.TrimSpace([]byte(answer))) {
		n.t.Errorf("%s gave %.300s, which is no %T", pattern, answer, op.answer)
	}
}

func (n *testNode) decodeAs(example any, text string) any {
	value, decoder := reflect.New(reflect.TypeOf(example)).Interface(), json.NewDecoder(strings.NewReader(text))
	if decoder.DisallowUnknownFields(); decoder.Decode(value) != nil {
		n.t.Errorf("%.300s is no %T", text, example)
	}
	return value
}
