package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
)

var scramMechanisms = glossary[int8, auth.Mechanism]{1: auth.SHA256, 2: auth.SHA512}

var (
	errUnknownMechanism   = &refusal{kerr.UnsupportedSaslMechanism, "the mechanism is neither SCRAM-SHA-256 nor SCRAM-SHA-512"}
	errRepeatedCredential = &refusal{kerr.DuplicateResource, "the request names this user's credential twice"}
)

// describeCredentials treats a user that has no password as Kafka does one that does not exist.
func (s *Server) describeCredentials(c *call, request *kmsg.DescribeUserSCRAMCredentialsRequest) {
	s.withAccessTable(c.checkManage(auth.Describe), func(table *auth.Table, err error) {
		response := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
		if response.ErrorCode, response.ErrorMessage = adminOutcome(err); err != nil {
			c.reply(response)
			return
		}
		var names []string
		mentions := map[string]int{}
		for _, user := range request.Users {
			if mentions[user.Name]++; mentions[user.Name] == 1 {
				names = append(names, user.Name)
			}
		}
		for _, user := range table.Users() {
			if len(request.Users) == 0 && user.HasSCRAM() {
				names = append(names, user.Name)
			}
		}
		for _, name := range names {
			response.Results = append(response.Results, describeUser(name, table.User(name), mentions[name] > 1))
		}
		c.reply(response)
	})
}

func describeUser(name string, user *auth.User, repeated bool) kmsg.DescribeUserSCRAMCredentialsResponseResult {
	result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
	switch {
	case repeated:
		result.ErrorCode, result.ErrorMessage = adminOutcome(errRepeatedCredential)
	case !user.HasSCRAM():
		result.ErrorCode, result.ErrorMessage = adminOutcome(auth.ErrNoCredential)
	default:
		for number, mechanism := range scramMechanisms {
			if credential := user.Credential(mechanism); credential != nil {
				result.CredentialInfos = append(result.CredentialInfos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{
					Mechanism: int8(number), Iterations: int32(credential.Iterations),
				})
			}
		}
	}
	return result
}

// A userEdit is all that a request does to one user, which takes effect together or not at all.
type userEdit struct {
	auth.UserChange
	named []auth.Mechanism
	err   error
}

// alterCredentials makes a user that does not exist. Deleting a user's last credential leaves the user and its rules.
func (s *Server) alterCredentials(c *call, request *kmsg.AlterUserSCRAMCredentialsRequest) {
	refused := c.checkManage(auth.Alter)
	if refused == nil && len(request.Deletions)+len(request.Upsertions) > auth.MaxEdits {
		refused = errTooManyEdits
	}
	edits := userEdits(request, refused)
	results := make([]kmsg.AlterUserSCRAMCredentialsResponseResult, len(edits))
	var changes await.Countdown
	for i, edit := range edits {
		changes.Add()
		finish := func(err error) {
			results[i].User = edit.Name
			results[i].ErrorCode, results[i].ErrorMessage = adminOutcome(err)
			changes.Done()
		}
		if edit.err != nil {
			finish(edit.err)
		} else {
			s.changeAccess(c, auth.Change{Users: []auth.UserChange{edit.UserChange}}, finish)
		}
	}
	changes.Then(func() { c.reply(&kmsg.AlterUserSCRAMCredentialsResponse{Results: results}) })
}

func userEdits(request *kmsg.AlterUserSCRAMCredentialsRequest, refused error) (edits []*userEdit) {
	byName := map[string]*userEdit{}
	editOf := func(name string, number int8) (*userEdit, auth.Mechanism) {
		if byName[name] == nil {
			byName[name] = &userEdit{UserChange: auth.UserChange{Name: name}, err: cmp.Or(refused, unacceptable(auth.CheckUserName(name)))}
			edits = append(edits, byName[name])
		}
		edit, mechanism := byName[name], scramMechanisms.toCore(number)
		switch {
		case edit.err != nil:
		case mechanism == "":
			edit.err = errUnknownMechanism
		case slices.Contains(edit.named, mechanism):
			edit.err = errRepeatedCredential
		default:
			edit.named = append(edit.named, mechanism)
		}
		return edit, mechanism
	}
	for _, deletion := range request.Deletions {
		edit, mechanism := editOf(deletion.Name, deletion.Mechanism)
		edit.Drop = append(edit.Drop, mechanism)
	}
	for _, upsertion := range request.Upsertions {
		if edit, mechanism := editOf(upsertion.Name, upsertion.Mechanism); edit.err == nil {
			credential, err := auth.NewCredential(mechanism, int(upsertion.Iterations), upsertion.Salt, upsertion.SaltedPassword)
			edit.Set, edit.err = append(edit.Set, credential), unacceptable(err)
		}
	}
	return edits
}

func unacceptable(err error) error {
	if err == nil {
		return nil
	}
	return &refusal{kerr.UnacceptableCredential, err.Error()}
}
