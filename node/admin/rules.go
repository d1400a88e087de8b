package admin

import "tercet/node/auth"

// The paths of rules, and of their shorthand for vhosts.
const (
	RulesPath  = "/api/v1/rules"
	GrantsPath = "/api/v1/grants"
)

// Rules is the list of them.
type Rules struct {
	Rules []auth.Rule `json:"rules"`
}

// A RuleEdit removes some rules, and then adds some.
type RuleEdit struct {
	Remove []auth.Rule `json:"remove,omitempty"`
	Add    []auth.Rule `json:"add,omitempty"`
}

// A Grant is what [auth.Grant] takes.
type Grant struct {
	User      string `json:"user"`
	Vhost     string `json:"vhost"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

var ruleRoutes = []route{
	{"GET " + RulesPath, auth.Describe, true, func(r *request) {
		r.list(func(t *auth.Table) any { return Rules{append([]auth.Rule{}, t.Rules()...)} })
	}},
	{"PATCH " + RulesPath, auth.Alter, true, func(r *request) {
		var edit RuleEdit
		if r.decode(&edit, `send {"remove": [...], "add": [...]}, with rules as GET lists them`) {
			r.change(auth.Change{Remove: edit.Remove, Add: edit.Add}, Done{true})
		}
	}},
	{"POST " + GrantsPath, auth.Alter, true, func(r *request) {
		var g Grant
		if r.decode(&g, `describe the grant, as in {"user": "alice", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}`) {
			r.change(auth.Grant(g.User, g.Vhost, g.Configure, g.Write, g.Read), Done{true})
		}
	}},
}
