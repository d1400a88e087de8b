package main

import (
	"strings"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func loginChecks(user, key string) map[string]func(*scene) {
	send := func(s *scene, topic, key string) error {
		sender := s.producer(s.near, producer.WithTls(true), producer.WithCredentials(primitive.Credentials{AccessKey: user, SecretKey: key}))
		_, err := sender.SendSync(ctx, primitive.NewMessage(topic, []byte(s.group)))
		return err
	}
	refused := func(err error, want string) {
		require(err != nil && strings.Contains(err.Error(), want), "got %v, want %q", err, want)
	}
	return map[string]func(*scene){
		"round-trip": func(s *scene) {
			succeed(send(s, "open", key))
			s.read(member{near: true, topic: "open", options: []consumer.Option{
				consumer.WithTls(true), consumer.WithCredentials(primitive.Credentials{AccessKey: user, SecretKey: key}),
			}}).await(s.group)
		},
		"wrong-key":    func(s *scene) { refused(send(s, "open", "wrong-"+key), "credential is wrong") },
		"closed-topic": func(s *scene) { refused(send(s, "closed", key), "closed") },
	}
}
