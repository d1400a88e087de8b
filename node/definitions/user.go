package definitions

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tercet/node/auth"
)

const (
	adminTag         = "administrator"
	defaultAlgorithm = "rabbit_password_hashing_sha256"
)

// A User is one's definition.
type User struct {
	Name string `json:"name"`
	// An export has neither Password nor Hash.
	Password  string          `json:"password,omitempty"`
	Hash      string          `json:"password_hash"`
	Algorithm string          `json:"hashing_algorithm"`
	Tags      Tags            `json:"tags"`
	Limits    json.RawMessage `json:"limits,omitempty"`
}

// Tags are a list, or in older files one text with commas.
type Tags []string

// UnmarshalJSON takes either.
func (t *Tags) UnmarshalJSON(text []byte) error {
	var joined string
	if json.Unmarshal(text, &joined) != nil {
		return json.Unmarshal(text, (*[]string)(t))
	}
	*t = strings.FieldsFunc(joined, func(r rune) bool { return r == ',' || r == ' ' })
	return nil
}

// UserOf is all that may be shown of one. Every user may use the management routes.
func UserOf(u *auth.User) User {
	user := User{Name: u.Name, Algorithm: defaultAlgorithm, Tags: Tags{"management"}}
	if u.Admin {
		user.Tags = Tags{adminTag}
	}
	return user
}

func (u *User) remarks() (remarks []string) {
	others := slices.DeleteFunc(slices.Clone(u.Tags), func(tag string) bool { return tag == adminTag || tag == "management" || tag == "" })
	if len(others) > 0 && !slices.Contains(u.Tags, adminTag) || slices.Contains(others, "impersonator") {
		remarks = append(remarks, fmt.Sprintf("the tags %.200q give no rights; see 'tercet acl allow'", strings.Join(others, ",")))
	}
	if !isEmpty(u.Limits) {
		remarks = append(remarks, "its limits are not set; see 'tercet user quota'")
	}
	return remarks
}

var (
	errGuest      = errors.New("its password is guest, which RabbitMQ takes only from its own host, and Tercet would from any")
	errNoPassword = errors.New("the file has no password for it; set one with 'tercet user passwd'")
)

// Change returns what makes the user as defined, or nil if the current one, which may be nil, is so. A remark says why it
// has not got the password. It is not for the loop. The salt is from [auth.NewSalt].
func (u *User) Change(current *auth.User, salt []byte) (change *auth.UserChange, remark, refusal error) {
	if err := auth.CheckUserName(u.Name); err != nil {
		return nil, nil, err
	}
	change = &auth.UserChange{Name: u.Name, Admin: new(slices.Contains(u.Tags, adminTag))}
	if u.Password == "" || !current.HasPassword(u.Password) {
		change.Set, remark = u.credentials(salt)
	}
	if u.Name == "guest" && (u.Password == "guest" || (&auth.User{Credentials: change.Set}).HasPassword("guest")) {
		return nil, nil, errGuest
	}
	if len(change.Set) == 1 {
		if had := current.Credential(change.Set[0].Mechanism); had != nil && bytes.Equal(had.StoredKey, change.Set[0].StoredKey) {
			change.Set = nil
		}
	}
	if current != nil && len(current.Credentials) > 0 && errors.Is(remark, errNoPassword) {
		remark = nil // it keeps the one that it has
	}
	if current != nil && current.Admin == *change.Admin && change.Set == nil {
		change = nil
	}
	return change, remark, nil
}

var algorithms = map[string]auth.Mechanism{
	"": auth.RabbitSHA256, defaultAlgorithm: auth.RabbitSHA256, "rabbit_password_hashing_sha512": auth.RabbitSHA512,
}

func (u *User) credentials(salt []byte) ([]auth.Credential, error) {
	hash, err := base64.StdEncoding.DecodeString(u.Hash)
	switch {
	case u.Password != "":
		return auth.HashPassword(u.Password, salt)
	case u.Hash == "":
		return nil, errNoPassword
	case algorithms[u.Algorithm] == "":
		return nil, fmt.Errorf("its password is hashed by %.100q, not SHA-256 or SHA-512; set one with 'tercet user passwd'", u.Algorithm)
	case err != nil:
		return nil, errors.New("its password_hash is not base64")
	}
	credential, err := auth.ImportHash(algorithms[u.Algorithm], hash)
	if err != nil {
		return nil, err
	}
	return []auth.Credential{credential}, nil
}
