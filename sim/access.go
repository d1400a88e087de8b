package sim

import (
	"errors"
	"time"

	"tercet/node"
	"tercet/node/auth"
	"tercet/sim/workload"
)

// configureAccess makes logins optional, so that the other clients go on without one.
func (m *member) configureAccess(config *node.Config) {
	config.Auth = auth.Config{Mode: auth.Optional, Secret: []byte("simulated")}
	config.AMQPAddress = amqpAddress(m.id)
	config.RocketMQAddress, config.RocketMQAdvertised = brokerAddress(m.id), brokerAddress(m.id)
}

// startAccess makes the users, as an operator would over HTTP, through any node until one succeeds.
func (r *run) startAccess() workload.AccessEnv {
	change, made := accessSetup(), false
	env := workload.AccessEnv{UsersExist: func() bool { return made }}
	for _, m := range r.members {
		env.Brokers = append(env.Brokers, brokerAddress(m.id))
	}
	var try func()
	try = func() {
		if made {
			return
		}
		r.world.After(time.Second, try)
		if m := shuffled(r, r.members)[0]; m.awake() && m.node.Broker() != nil {
			b := m.node.Broker()
			m.host.Process().Do(func() {
				b.ChangeAccess(change, func(err error) { made = made || err == nil || errors.Is(err, auth.ErrUserExists) })
			})
		}
	}
	r.world.After(time.Second, try)
	return env
}

// accessSetup applies only once, so a repeat cannot put a changed password back.
func accessSetup() auth.Change {
	credentials, _ := auth.HashPassword(workload.AccessPassword, []byte("salt")) // it refuses only a bad length
	change := auth.Grant(auth.Any, "/", ".*", ".*", ".*")
	change.Add = append(change.Add, auth.Rule{User: auth.Any, Host: auth.Any, Kind: auth.KindGroup, Match: auth.Literal, Name: auth.Any, Action: auth.All})
	for _, name := range append(workload.AccessUsers(), workload.AccessKeeper) {
		change.Users = append(change.Users, auth.UserChange{
			Name: name, MustBeNew: true, Admin: new(name == workload.AccessKeeper), Set: credentials[1:], SecretKey: new(workload.AccessPassword),
		})
	}
	return change
}
