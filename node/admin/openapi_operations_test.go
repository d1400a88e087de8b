package admin

import (
	"net/http"

	"tercet/node/api"
)

// An operation describes a route below /api/v1. Its types are given by values, and the tables of requests are held to them.
type operation struct {
	id, summary, notes string
	// query is a struct whose fields are the parameters.
	query, body, answer any
	// code is that of success, if not 200.
	code int
}

type (
	inVhost struct {
		Vhost string `json:"vhost"`
	}
	pageInVhost struct {
		api.Page
		inVhost
	}
)

const definitionsNotes = "The file is in RabbitMQ's format. It needs a login with `alter` on the cluster."

var operations = map[string]operation{
	"GET /openapi.json": {id: "getOpenAPI", summary: "This file", answer: object{}},
	"POST /ticket":      {id: "getTicket", summary: "Trade a login for a ticket", answer: api.Ticket{}},

	"GET /cluster":      {id: "getCluster", summary: "The cluster's health, nodes and shards", answer: api.Cluster{}},
	"GET /doctor":       {id: "getCheckup", summary: "Check quorums, disks, clocks, certificates and addresses", answer: api.Checkup{}},
	"GET /nodes":        {id: "listNodes", summary: "List the nodes and their replicas", answer: Nodes{}},
	"PATCH /nodes/{id}": {id: "editNode", summary: "Drain, remove or resume a node", body: NodeEdit{}, answer: Nodes{}},
	"GET /recovery":     {id: "listOutages", summary: "List the shards that have lost their majority", answer: Recovery{}},
	"POST /recovery": {
		id: "recover", summary: "Let shards go on without their absent nodes", notes: "This can lose acknowledged messages.",
		body: Consent{}, answer: Recovery{}, code: http.StatusAccepted,
	},

	"GET /topics":           {id: "listTopics", summary: "List topics", query: api.Page{}, answer: api.Topics{}},
	"POST /topics":          {id: "createTopic", summary: "Create a topic", body: api.NewTopic{}, answer: api.ChangedTopic{}},
	"GET /topics/{name}":    {id: "getTopic", summary: "A topic's partitions, configs and readers", answer: api.TopicDetail{}},
	"PATCH /topics/{name}":  {id: "alterTopic", summary: "Add partitions, or change configs", body: api.TopicEdit{}, answer: api.ChangedTopic{}},
	"DELETE /topics/{name}": {id: "deleteTopic", summary: "Delete a topic and its messages", answer: Done{}},
	"GET /topics/{name}/messages": {
		id: "browseTopic", summary: "Read a topic's messages, consuming nothing", query: api.Browse{}, answer: api.Messages{},
	},
	"POST /topics/{name}/messages": {
		id: "produceToTopic", summary: "Write messages to a topic", notes: "The body may have 24 MiB.", body: api.Produce{}, answer: api.Produced{},
	},

	"GET /groups":              {id: "listGroups", summary: "List groups, with their lag", query: api.Page{}, answer: api.Groups{}},
	"GET /groups/{name}":       {id: "getGroup", summary: "A group's members and partitions", answer: api.GroupDetail{}},
	"GET /groups/{name}/why":   {id: "explainGroup", summary: "Why a group is not moving", query: api.WhyQuery{}, answer: api.Why{}},
	"POST /groups/{name}/seek": {id: "seekGroup", summary: "Move a group's offsets", body: api.Seek{}, answer: api.Sought{}},
	"GET /names/{name}":        {id: "findNamed", summary: "Find the group and the queues that have a name", answer: api.Named{}},

	"GET /queues":                       {id: "listQueues", summary: "List queues, with their lag", query: pageInVhost{}, answer: api.Queues{}},
	"GET /queues/{vhost}/{name}":        {id: "getQueue", summary: "A queue's settings and consumers", answer: api.QueueDetail{}},
	"DELETE /queues/{vhost}/{name}":     {id: "deleteQueue", summary: "Delete a queue and its messages", answer: Done{}},
	"GET /queues/{vhost}/{name}/why":    {id: "explainQueue", summary: "Why a queue is not moving", query: api.WhyQuery{}, answer: api.Why{}},
	"POST /queues/{vhost}/{name}/purge": {id: "purgeQueue", summary: "Drop the messages that no consumer holds", answer: api.Purged{}},
	"GET /queues/{vhost}/{name}/messages": {
		id: "browseQueue", summary: "Read a queue's messages, consuming nothing", query: api.Browse{}, answer: api.Messages{},
	},
	"POST /queues/{vhost}/{name}/messages": {
		id: "produceToQueue", summary: "Write messages to a queue", notes: "The body may have 24 MiB.", body: api.Produce{}, answer: api.Produced{},
	},

	"GET /exchanges": {id: "listExchanges", summary: "List exchanges", query: pageInVhost{}, answer: api.Exchanges{}},
	"GET /bindings":  {id: "listBindings", summary: "List bindings", notes: "`match` looks at both ends.", query: pageInVhost{}, answer: api.Bindings{}},
	"POST /exchanges/{vhost}/{name}/route": {
		id: "findRoute", summary: "Where a message would go", notes: "Nothing is sent. The nameless exchange is `amq.default`.",
		body: api.RouteQuestion{}, answer: api.Route{},
	},
	"GET /definitions": {id: "exportDefinitions", summary: "Export definitions", notes: definitionsNotes, query: inVhost{}, answer: object{}},
	"POST /definitions": {
		id: "importDefinitions", summary: "Import definitions", notes: definitionsNotes, query: inVhost{}, body: object{}, answer: api.Imported{},
	},

	"GET /trace":        {id: "trace", summary: "Follow a message to each of its readers", query: api.TraceQuestion{}, answer: api.Trace{}},
	"GET /dead-letters": {id: "listDeadLetterStores", summary: "List where dead letters collect", query: api.Page{}, answer: api.DeadLetterStores{}},
	"GET /dead-letters/messages": {
		id: "listDeadLetters", summary: "List the dead letters in one store", query: api.DeadLetterFilter{}, answer: api.DeadLetters{},
	},
	"POST /dead-letters/replay": {
		id: "replayDeadLetters", summary: "Send dead letters back to their origins", body: api.DeadLetterFilter{}, answer: api.Replayed{},
	},

	"GET /users":               {id: "listUsers", summary: "List the users", answer: Users{}},
	"POST /users":              {id: "addUser", summary: "Add a user", body: NewUser{}, answer: Done{}},
	"PATCH /users/{name}":      {id: "editUser", summary: "Change a user", body: UserEdit{}, answer: Done{}},
	"DELETE /users/{name}":     {id: "deleteUser", summary: "Delete a user with its rules and quota", answer: Done{}},
	"POST /users/{name}/key":   {id: "makeKey", summary: "Make a user a new key for RocketMQ", answer: Key{}},
	"DELETE /users/{name}/key": {id: "removeKey", summary: "Remove a user's key", answer: Done{}},
	"GET /quotas":              {id: "listQuotas", summary: "List the quotas", answer: Quotas{}},
	"PATCH /quotas/{name}":     {id: "editQuota", summary: "Set a user's quota, or with * the defaults", body: QuotaEdit{}, answer: Done{}},
	"GET /rules":               {id: "listRules", summary: "List the rules", answer: Rules{}},
	"PATCH /rules":             {id: "editRules", summary: "Remove and add rules, as one change", body: RuleEdit{}, answer: Done{}},
	"POST /grants":             {id: "grant", summary: "Set a user's permissions in a vhost, as RabbitMQ has them", body: Grant{}, answer: Done{}},
}
