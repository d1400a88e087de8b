package definitions

import (
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"tercet/node/amqp091"
	"tercet/node/api"
	"tercet/node/auth"
)

// The files in testdata are exports of RabbitMQ 4.2.5: of a cluster, and of its vhost "shop".
func exported(t testing.TB, suffix string) []byte {
	text, err := os.ReadFile("testdata/rabbitmq-4.2.5" + suffix + ".json")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestItemsComeAfterWhatTheyNeedAndTheImporterLast(t *testing.T) {
	items, err := Parse(exported(t, ""), MaxItems, "alice")
	if err != nil {
		t.Fatal(err)
	}
	var sections []string
	for _, batch := range Batches(items, 100) {
		sections = append(sections, batch[0].Section)
	}
	want := "global_parameters parameters policies topic_permissions vhosts exchanges queues bindings permissions users"
	if got := strings.Join(sections, " "); got != want || items[len(items)-1].label().Name != "alice" {
		t.Errorf("got %s, ending in %v", got, items[len(items)-1].label())
	}
}

func TestABadFileIsRefusedWithoutBeingQuoted(t *testing.T) {
	for text, want := range map[string]string{
		``: "not JSON", `[]`: "not a JSON object", `{}`: "none of the lists", `{"name":"secret"}`: "none of the lists",
		`{"users":{"password":"secret"}}`: "users are not a list", `{"queues":[]} secret`: "more follows",
		"{\"users\":[\n{},\n{\"password\":secret}]}": "not JSON", `{"queues":[{}`: "not JSON", `{"queues":[{},]}`: "not JSON",
		`{` + strings.Repeat(`"a":1,`, maxSections) + `"queues":[]}`: "more than 64 keys",
	} {
		if _, err := Parse([]byte(text), 10, ""); !errors.Is(err, api.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.60s gave %v, want %q", text, err, want)
		}
	}
	if _, err := Parse([]byte(`{"queues":[{},{}],"policies":[{}]}`), 2, ""); !errors.Is(err, ErrTooMany) {
		t.Error(err)
	}
}

func TestABadItemIsRefusedWithItsCause(t *testing.T) {
	nested := func(depth int) string {
		return `{"name":"q","vhost":"/","arguments":{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + `}}`
	}
	for _, c := range []struct{ section, vhost, item, want string }{
		{Queues, "", `7`, "not a JSON object"},
		{Queues, "", `{"name":"q","vhost":"/","durable":"yes"}`, `"durable" has the wrong type`},
		{Queues, "", `{"name":"q"}`, "names no vhost"},
		{Queues, "a", `{"name":"q","vhost":"b"}`, "another vhost"},
		{Queues, "a", `{"name":"` + strings.Repeat("q", 256) + `"}`, "255 bytes"},
		{Queues, "a", `{"name":"q","arguments":{"` + strings.Repeat("x", 256) + `":1}}`, "255 bytes"},
		{Queues, "a", `{"name":"q","arguments":{"x":1e999}}`, "out of range"},
		{Queues, "a", `{"name":"q","arguments":"` + strings.Repeat("x", MaxItemBytes) + `"}`, "128 KiB"},
		{Queues, "a", `{"name":"q","arguments":[1]}`, "arguments are a JSON object"},
		{Queues, "a", `{"name":"q","arguments":[ ]}`, ""},
		{Queues, "", nested(amqp091.MaxNesting), ""},
		{Queues, "", nested(amqp091.MaxNesting + 1), "nested"},
		{Bindings, "a", `{"source":"x","destination":"q"}`, "destination_type"},
		{Permissions, "", `{"user":"*","vhost":"/"}`, "every user"},
		{Permissions, "", `{"user":"u","vhost":"*"}`, "every user or vhost"},
		{Users, "a", `{"name":"u"}`, "takes no users"},
		{Users, "", `{"name":"u","tags":7}`, "wrong type"},
		{"shovels", "", `{}`, "no such list"},
	} {
		err := Item{c.section, json.RawMessage(c.item)}.Decode(c.vhost).Refusal
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80s gave %v, want %q", c.item, err, c.want)
		}
	}
}

func TestArgumentsKeepTheirValues(t *testing.T) {
	step := Item{Queues, json.RawMessage(`{"name":"q","type":"quorum","arguments":{"b":9007199254740993,"a":[0.5,null,{"c":true}]}}`)}.Decode("/")
	want := &amqp091.QueueDeclare{Queue: "q", Durable: true, Arguments: amqp091.Table{
		{Name: "a", Value: []any{0.5, nil, amqp091.Table{{Name: "c", Value: true}}}},
		{Name: "b", Value: int64(9007199254740993)},
		{Name: "x-queue-type", Value: "quorum"},
	}}
	if !reflect.DeepEqual(step.Method, want) {
		t.Errorf("%+v", step)
	}
}

func TestAPlainPasswordIsSetOnceAndOldTagsAreRead(t *testing.T) {
	step := Item{Users, json.RawMessage(`{"name":"u","password":"p","tags":"management, administrator"}`)}.Decode("")
	change, remark, err := step.User.Change(nil, []byte("salt"))
	if err != nil || remark != nil || !*change.Admin {
		t.Fatal(change, remark, err)
	}
	made := &auth.User{Name: "u", Admin: true, Credentials: change.Set}
	if again, _, _ := step.User.Change(made, []byte("pepper")); again != nil || !made.HasSCRAM() || !made.HasPassword("p") {
		t.Error(again, made)
	}
}

// What is accepted must be storable, and must mean the same when it is sent in parts.
func FuzzParse(f *testing.F) {
	f.Add(exported(f, ""), "")
	f.Add(exported(f, "-shop"), "shop")
	f.Add([]byte(`{"users":[{"name":"u","tags":"a,b","password_hash":"AAAA"}],"queues":[{"name":"q","arguments":{"a":[{"b":1.5}]}}],"x":[1]}`), "/")
	f.Fuzz(func(t *testing.T, text []byte, vhost string) {
		items, err := Parse(text, 64, "alice")
		if err == nil && !json.Valid(text) {
			t.Fatal("it took what is not JSON")
		}
		for _, batch := range Batches(items, 3) {
			part, err := json.Marshal(FileOf(batch))
			again, parseErr := Parse(part, 64, "")
			if err != nil || parseErr != nil || len(again) != len(batch) {
				t.Fatalf("%s: %v, %v", part, err, parseErr)
			}
			for i, item := range batch {
				step := item.Decode(vhost)
				if resent := again[i].Decode(vhost); step.Label != resent.Label || !reflect.DeepEqual(step.Method, resent.Method) {
					t.Fatalf("%+v became %+v", step, resent)
				}
				checkStorable(t, step)
			}
		}
	})
}

func checkStorable(t *testing.T, step Step) {
	if step.Refusal != nil {
		return
	}
	if step.Method != nil {
		arguments, _ := reflect.ValueOf(step.Method).Elem().FieldByName("Arguments").Interface().(amqp091.Table)
		if _, err := amqp091.ParseTable(arguments.Append(nil)); err != nil {
			t.Fatal(err)
		}
	}
	if step.User != nil {
		if change, _, _ := step.User.Change(nil, []byte("salt")); change != nil && (auth.Change{Users: []auth.UserChange{*change}}).Validate() != nil {
			t.Fatalf("%+v is not valid", change)
		}
	}
}
