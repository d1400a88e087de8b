package kafka

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/controller"
)

var errBrokerConfigs = &refusal{
	kerr.InvalidRequest, "Tercet has no dynamic broker configs: set the config on each topic, or restart the node with a flag",
}

// A configResource is something that has configs.
type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

// configured is the resource whose rules cover some configs.
func configured(kind kmsg.ConfigResourceType, name string) auth.Resource {
	if kind == kmsg.ConfigResourceTypeTopic {
		return auth.Topic(name)
	}
	if kind == kmsg.ConfigResourceTypeGroupConfig {
		return auth.Group(name)
	}
	return auth.Cluster()
}

// alterConfigs replaces all of each resource's configs. As in Kafka, a null value is the same as leaving its config out.
func (s *Server) alterConfigs(c *call, request *kmsg.AlterConfigsRequest) {
	resources := make([]kmsg.IncrementalAlterConfigsRequestResource, len(request.Resources))
	for i, resource := range request.Resources {
		resources[i].ResourceType, resources[i].ResourceName = resource.ResourceType, resource.ResourceName
		for _, config := range resource.Configs {
			edit := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: config.Name, Value: config.Value}
			if config.Value == nil {
				edit.Op = kmsg.IncrementalAlterConfigOpDelete
			}
			resources[i].Configs = append(resources[i].Configs, edit)
		}
	}
	s.alterResources(c, resources, true, request.ValidateOnly, func(answers []kmsg.IncrementalAlterConfigsResponseResource) {
		response := kmsg.NewPtrAlterConfigsResponse()
		for _, answer := range answers {
			response.Resources = append(response.Resources, kmsg.AlterConfigsResponseResource(answer))
		}
		c.reply(response)
	})
}

func (s *Server) incrementalAlterConfigs(c *call, request *kmsg.IncrementalAlterConfigsRequest) {
	s.alterResources(c, request.Resources, false, request.ValidateOnly, func(answers []kmsg.IncrementalAlterConfigsResponseResource) {
		c.reply(&kmsg.IncrementalAlterConfigsResponse{Resources: answers})
	})
}

func (s *Server) alterResources(c *call, resources []kmsg.IncrementalAlterConfigsRequestResource, replace, validateOnly bool,
	done func([]kmsg.IncrementalAlterConfigsResponseResource),
) {
	answers := make([]kmsg.IncrementalAlterConfigsResponseResource, len(resources))
	problems := screenTopics(resources, func(r kmsg.IncrementalAlterConfigsRequestResource) configResource {
		return configResource{r.ResourceType, r.ResourceName}
	})
	var changes await.Countdown
	for i, resource := range resources {
		answer, target := &answers[i], configured(resource.ResourceType, resource.ResourceName)
		answer.ResourceType, answer.ResourceName = resource.ResourceType, resource.ResourceName
		changes.Add()
		finish := func(err error) {
			if !validateOnly && resource.ResourceType != kmsg.ConfigResourceTypeBroker {
				c.audit(err, "changed configs", "resource", target.String(), "replace", replace, "edits", describeEdits(resource.Configs))
			}
			answer.ErrorCode, answer.ErrorMessage = adminOutcome(err)
			changes.Done()
		}
		problem := cmp.Or(c.check(auth.AlterConfigs, target), problems[i])
		switch edits, err := configEdits(resource.Configs); {
		case problem != nil:
			finish(problem)
		case err != nil:
			finish(err)
		case resource.ResourceType == kmsg.ConfigResourceTypeTopic:
			change := controller.ConfigChange{Replace: replace, Edits: edits}
			s.broker.ConfigureTopic(resource.ResourceName, change, validateOnly, defaultTimeout, finish)
		case resource.ResourceType == kmsg.ConfigResourceTypeGroupConfig:
			s.shares.Configure(resource.ResourceName, controller.ConfigChange{Replace: replace, Edits: edits}, validateOnly, finish)
		case resource.ResourceType != kmsg.ConfigResourceTypeBroker:
			finish(errResourceType)
		case slices.ContainsFunc(edits, func(e controller.ConfigEdit) bool { return e.Verb != controller.DeleteConfig }):
			finish(errBrokerConfigs)
		default:
			finish(nil) // It asks that dynamic configs be absent, as they are. Tools clear throttles so.
		}
	}
	changes.Then(func() { done(answers) })
}

func describeEdits(configs []kmsg.IncrementalAlterConfigsRequestResourceConfig) (edits []string) {
	for _, config := range configs {
		edits = append(edits, fmt.Sprintf("%v %s %q", config.Op, config.Name, emptyIfNull(config.Value)))
	}
	return edits
}

func configEdits(configs []kmsg.IncrementalAlterConfigsRequestResourceConfig) ([]controller.ConfigEdit, error) {
	edits := make([]controller.ConfigEdit, len(configs))
	seen := seenSet[string]{}
	for i, config := range configs {
		edit := controller.ConfigEdit{Verb: controller.EditVerb(config.Op), Name: config.Name, Value: emptyIfNull(config.Value)}
		var problem string
		switch {
		case seen.repeats(edit.Name):
			problem = "is listed more than once"
		case edit.Verb < controller.SetConfig || edit.Verb > controller.SubtractConfig:
			problem = "has an unknown operation"
		case config.Value == nil && edit.Verb != controller.DeleteConfig:
			problem = "has no value"
		default:
			edits[i] = edit
			continue
		}
		return nil, &refusal{kerr.InvalidRequest, fmt.Sprintf("the config %.100q %s", edit.Name, problem)}
	}
	return edits, nil
}
