package kafka_test

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func accessRows() []accessRow {
	return slices.Concat(dataRows(), topicRows(), clusterRows(), groupRows(), shareRows(), transactionRows())
}

// by adapts a method of scenes to a row.
func by[R kmsg.Request](build func(*scene) R) func(*scene) kmsg.Request {
	return func(s *scene) kmsg.Request { return build(s) }
}

func inVersion(version int16, request kmsg.Request) kmsg.Request {
	request.SetVersion(version)
	return request
}

func dataRows() []accessRow {
	return []accessRow{
		{needs: "write topic", changes: true, request: func(s *scene) kmsg.Request { return s.write(0, plain("v")) }},
		{needs: "write topic", changes: true, unnamed: true, request: func(s *scene) kmsg.Request { return inVersion(13, s.write(0, plain("v"))) }},
		{needs: "read topic", request: func(s *scene) kmsg.Request { return s.read(0) }},
		{needs: "read topic", unnamed: true, request: func(s *scene) kmsg.Request { return inVersion(17, s.read(0)) }},
		{needs: "describe topic", request: func(s *scene) kmsg.Request { return s.offsetAt(0, -1) }},
		{needs: "describe topic", request: func(s *scene) kmsg.Request {
			return &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
				{Topic: s.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}}},
			}}
		}},
		{needs: "describe topic", request: func(s *scene) kmsg.Request { return s.metadata(s.name, false) }},
		{needs: "describe topic", unnamed: true, request: func(s *scene) kmsg.Request {
			return &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: s.id}}}
		}},
		{needs: "describe topic", lists: true, request: func(*scene) kmsg.Request { return &kmsg.MetadataRequest{Version: 13} }},
		{needs: "describe topic-new, create topic-new", audited: "created a topic on first use", request: func(s *scene) kmsg.Request {
			return s.metadata(s.name+"-new", true)
		}},
		{needs: "describe topic", request: func(s *scene) kmsg.Request {
			return &kmsg.DescribeTopicPartitionsRequest{Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: s.name}}}
		}},
		{needs: "describe topic", lists: true, request: func(*scene) kmsg.Request { return kmsg.NewPtrDescribeTopicPartitionsRequest() }},
	}
}

func topicRows() []accessRow {
	create := func(s *scene) kmsg.Request {
		return &kmsg.CreateTopicsRequest{Version: 4, Topics: []kmsg.CreateTopicsRequestTopic{newTopic(s.name+"-new", 1)}}
	}
	return []accessRow{
		{needs: "create topic-new", audited: "created a topic", request: create},
		{needs: "alter topic", audited: "added partitions", request: func(s *scene) kmsg.Request {
			return &kmsg.CreatePartitionsRequest{Version: 3, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: s.name, Count: 2}}}
		}},
		{needs: "delete topic", unnamed: true, audited: "deleted a topic", request: func(s *scene) kmsg.Request {
			return &kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: s.id}}}
		}},
		{needs: "delete topic", audited: "deleted a topic", request: func(s *scene) kmsg.Request {
			return &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{s.name}}
		}},
		{needs: "delete topic", audited: "deleted records", request: func(s *scene) kmsg.Request {
			return &kmsg.DeleteRecordsRequest{Version: 2, Topics: []kmsg.DeleteRecordsRequestTopic{
				{Topic: s.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}},
			}}
		}},
		{needs: "describe-configs topic", request: func(s *scene) kmsg.Request { return s.describeConfigs(kmsg.ConfigResourceTypeTopic) }},
		{needs: "describe-configs group", request: func(s *scene) kmsg.Request { return s.describeConfigs(ofGroup) }},
		{needs: "alter-configs topic", audited: "retention.ms", request: func(s *scene) kmsg.Request {
			return &kmsg.AlterConfigsRequest{Version: 2, Resources: []kmsg.AlterConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.name,
				Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("-1")}},
			}}}
		}},
		{needs: "alter-configs topic", audited: "changed configs", request: func(s *scene) kmsg.Request {
			return editing(kmsg.ConfigResourceTypeTopic, s.name, "set retention.ms -1")
		}},
		{needs: "alter-configs group", audited: "changed configs", request: func(s *scene) kmsg.Request { return editing(ofGroup, s.name, fromStart) }},
	}
}

func clusterRows() []accessRow {
	return []accessRow{
		{request: func(*scene) kmsg.Request { return kmsg.NewPtrDescribeClusterRequest() }},
		{needs: "describe-configs cluster", request: func(*scene) kmsg.Request {
			return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}}}
		}},
		{needs: "alter-configs cluster", request: func(*scene) kmsg.Request { return editing(kmsg.ConfigResourceTypeBroker, "1", "delete a") }},
		{needs: "describe-configs cluster", unnamed: true, request: func(*scene) kmsg.Request { return &kmsg.ListConfigResourcesRequest{Version: 1} }},
		{needs: "describe cluster", unnamed: true, request: func(*scene) kmsg.Request { return &kmsg.DescribeLogDirsRequest{Version: 4} }},
		{needs: "alter cluster", unnamed: true, request: func(*scene) kmsg.Request { return &kmsg.ElectLeadersRequest{Version: 2} }},
		{needs: "alter cluster", outcome: kerr.ElectionNotNeeded, request: func(s *scene) kmsg.Request {
			return &kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Topic: s.name, Partitions: []int32{0}}}}
		}},
		{needs: "alter cluster", outcome: kerr.InvalidReplicaAssignment, request: func(s *scene) kmsg.Request {
			return &kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
				{Topic: s.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{1}}}},
			}}
		}},
		{needs: "describe cluster", request: func(*scene) kmsg.Request { return new(kmsg.ListPartitionReassignmentsRequest) }},

		{needs: "describe cluster", request: by((*scene).describeACLs)},
		{needs: "alter cluster", audited: "changed access", request: by((*scene).createACL)},
		{needs: "alter cluster", audited: "remove: allow", prepare: func(s *scene, w *wire) { w.wantOutcome(s.createACL(), nil) },
			request: func(s *scene) kmsg.Request {
				return &kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{anyACL("User:" + s.name)}}
			}},
		{needs: "describe cluster", prepare: func(s *scene, w *wire) { w.wantOutcome(s.setCredential(), nil) }, request: by((*scene).describeCredentials)},
		{needs: "alter cluster", audited: "new SCRAM-SHA-256", request: by((*scene).setCredential)},
		{needs: "describe-configs cluster", request: by((*scene).describeQuotas)},
		{needs: "alter-configs cluster", audited: "bytes_in=1000", request: func(s *scene) kmsg.Request {
			return settingQuota(&s.name, "producer_byte_rate", 1000)
		}},
	}
}

func groupRows() []accessRow {
	return []accessRow{
		{needs: "describe group", request: func(s *scene) kmsg.Request { return &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: s.name} }},
		{needs: "describe transactional-id", request: func(s *scene) kmsg.Request {
			return &kmsg.FindCoordinatorRequest{Version: 6, CoordinatorType: 1, CoordinatorKeys: []string{s.name}}
		}},
		{needs: "read group", changes: true, request: func(s *scene) kmsg.Request { return joinRequest(3, s.name) }},
		{needs: "read group", prepare: joined, request: func(s *scene) kmsg.Request {
			return &kmsg.SyncGroupRequest{Version: 5, Group: s.name, MemberID: s.member.MemberID, Generation: s.member.Generation}
		}},
		{needs: "read group", prepare: joined, request: func(s *scene) kmsg.Request {
			return &kmsg.HeartbeatRequest{Version: 4, Group: s.name, MemberID: s.member.MemberID, Generation: s.member.Generation}
		}},
		{needs: "read group", prepare: joined, changes: true, request: func(s *scene) kmsg.Request {
			return &kmsg.LeaveGroupRequest{Version: 5, Group: s.name, Members: []kmsg.LeaveGroupRequestMember{{MemberID: s.member.MemberID}}}
		}},
		{needs: "read group, read topic", changes: true, request: func(s *scene) kmsg.Request { return s.commit(9, s.name, 1) }},
		{needs: "read group, read topic", changes: true, request: func(s *scene) kmsg.Request { return s.commit(10, s.name, 1) }},
		{needs: "describe group, describe topic", prepare: committedOnce, request: func(s *scene) kmsg.Request { return s.offsetFetch(1) }},
		{needs: "describe group, describe topic", prepare: committedOnce, request: func(s *scene) kmsg.Request { return s.offsetFetch(10) }},
		{needs: "describe group", prepare: joined, request: by((*scene).describeGroups)},
		{needs: "describe group", prepare: committedOnce, lists: true, request: func(*scene) kmsg.Request { return &kmsg.ListGroupsRequest{Version: 5} }},
		{needs: "delete group", prepare: committedOnce, audited: "deleted a group", request: func(s *scene) kmsg.Request {
			return &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{s.name}}
		}},
		{needs: "delete group, read topic", prepare: committedOnce, audited: "deleted a group's offsets", request: func(s *scene) kmsg.Request {
			return &kmsg.OffsetDeleteRequest{Group: s.name, Topics: []kmsg.OffsetDeleteRequestTopic{
				{Topic: s.name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}},
			}}
		}},
		{needs: "read group, describe topic", changes: true, request: by((*scene).consumerBeat)},
		{needs: "describe group, describe topic", prepare: consuming, request: by((*scene).describeConsumers)},
	}
}

func shareRows() []accessRow {
	return []accessRow{
		{needs: "read group, describe topic", changes: true, request: by((*scene).shareBeat)},
		{needs: "describe group, describe topic", request: by((*scene).describeShare), prepare: func(s *scene, w *wire) {
			// The member is another user's, so that its assignment does not shrink with this one's rights.
			sharing(s, s.root)
		}},
		{needs: "read group, read topic", prepare: sharing, request: by((*scene).shareFetch)},
		{needs: "read group, read topic", prepare: holding, changes: true, request: by((*scene).shareAcknowledge)},
		{needs: "describe group, describe topic", prepare: idleShare, request: by((*scene).shareOffsets)},
		{needs: "read group, read topic", prepare: idleShare, audited: "moved a share group's offset", request: func(s *scene) kmsg.Request {
			return s.seekShare(1)
		}},
		{needs: "delete group, read topic", prepare: idleShare, audited: "deleted a share group's offsets", request: func(s *scene) kmsg.Request {
			return &kmsg.DeleteShareGroupOffsetsRequest{GroupID: s.name, Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: s.name}}}
		}},
	}
}

func transactionRows() []accessRow {
	const write = "write transactional-id"
	return []accessRow{
		{needs: "idempotent-write cluster", request: func(*scene) kmsg.Request { return kmsg.NewPtrInitProducerIDRequest() }},
		{needs: write, changes: true, request: func(s *scene) kmsg.Request {
			return &kmsg.InitProducerIDRequest{Version: 5, TransactionalID: &s.name, TransactionTimeoutMillis: 60_000, ProducerID: -1}
		}},
		{needs: write + ", write topic", prepare: claimed, changes: true, request: func(s *scene) kmsg.Request {
			return s.producer.write(12, s.testTopic, 0, 0)
		}},
		{needs: write + ", write topic", prepare: claimed, changes: true, request: func(s *scene) kmsg.Request {
			return &kmsg.AddPartitionsToTxnRequest{
				Version: 3, TransactionalID: s.name, ProducerID: s.producer.id, ProducerEpoch: s.producer.epoch,
				Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: s.name, Partitions: []int32{0}}},
			}
		}},
		{needs: write + ", read group", prepare: claimed, changes: true, request: func(s *scene) kmsg.Request {
			return &kmsg.AddOffsetsToTxnRequest{Version: 4, TransactionalID: s.name, ProducerID: s.producer.id, ProducerEpoch: s.producer.epoch, Group: s.name}
		}},
		{needs: write + ", read group, read topic", prepare: claimed, changes: true, request: func(s *scene) kmsg.Request {
			return &kmsg.TxnOffsetCommitRequest{
				Version: 5, TransactionalID: s.name, Group: s.name, ProducerID: s.producer.id, ProducerEpoch: s.producer.epoch, Generation: -1,
				Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: s.name, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 1}}}},
			}
		}},
		{needs: write, prepare: begun, changes: true, request: func(s *scene) kmsg.Request {
			return &kmsg.EndTxnRequest{Version: 5, TransactionalID: s.name, ProducerID: s.producer.id, ProducerEpoch: s.producer.epoch, Commit: true}
		}},
		{needs: "alter cluster", prepare: begun, audited: "aborted a transaction", request: func(s *scene) kmsg.Request {
			return &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
				ProducerID: s.producer.id, ProducerEpoch: s.producer.epoch,
				Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: s.name, Partitions: []int32{0}}},
			}}}
		}},
		{needs: "read topic", request: by((*scene).describeProducers)},
		{needs: "describe transactional-id", prepare: begun, request: by((*scene).describeTransactions)},
		{needs: "describe transactional-id", prepare: claimed, lists: true, request: func(*scene) kmsg.Request {
			return kmsg.NewPtrListTransactionsRequest()
		}},
	}
}

func (*scene) metadata(name string, mayCreate bool) kmsg.Request {
	return &kmsg.MetadataRequest{Version: 13, AllowAutoTopicCreation: mayCreate, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
}

func (s *scene) describeConfigs(kind kmsg.ConfigResourceType) kmsg.Request {
	return &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: s.name}}}
}

func (s *scene) describeGroups() kmsg.Request {
	return &kmsg.DescribeGroupsRequest{Version: 6, Groups: []string{s.name}}
}

func (s *scene) offsetFetch(version int16) kmsg.Request {
	return &kmsg.OffsetFetchRequest{
		Version: version, Group: s.name, RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: s.name, Partitions: []int32{0}}},
		Groups: []kmsg.OffsetFetchRequestGroup{{Group: s.name, Topics: []kmsg.OffsetFetchRequestGroupTopic{{TopicID: s.id, Partitions: []int32{0}}}}},
	}
}

func (s *scene) consumerBeat() kmsg.Request {
	beat := firstBeat(1, "member", s.name)
	beat.Group = s.name
	return beat
}

func (s *scene) describeConsumers() kmsg.Request {
	return &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{s.name}}
}

func (s *scene) shareBeat() kmsg.Request {
	return &kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: s.name, MemberID: "member", SubscribedTopicNames: []string{s.name}}
}

func (s *scene) describeShare() kmsg.Request {
	return &kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: []string{s.name}}
}

func (s *scene) shareFetch() kmsg.Request {
	request := (&sharer{id: "member", topic: s.testTopic}).fetching(10, patience)
	request.GroupID = &s.name
	return request
}

func (s *scene) shareAcknowledge() kmsg.Request {
	return &kmsg.ShareAcknowledgeRequest{
		Version: 2, GroupID: &s.name, MemberID: new("member"), ShareSessionEpoch: s.shareEpoch,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: s.id, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{
			AcknowledgementBatches: []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{{AcknowledgeTypes: []int8{accept}}},
		}}}},
	}
}

func (s *scene) shareOffsets() kmsg.Request {
	return &kmsg.DescribeShareGroupOffsetsRequest{Version: 1, Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{
		{GroupID: s.name, Topics: []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{{Topic: s.name, Partitions: []int32{0}}}},
	}}
}

func (s *scene) seekShare(offset int64) kmsg.Request {
	return &kmsg.AlterShareGroupOffsetsRequest{GroupID: s.name, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{
		{Topic: s.name, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{StartOffset: offset}}},
	}}
}

func (s *scene) describeProducers() kmsg.Request {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: s.name, Partitions: []int32{0}}}}
}

func (s *scene) describeTransactions() kmsg.Request {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.name}}
}

func (s *scene) describeACLs() kmsg.Request { return describing(anyACL("User:" + s.name)) }

func (s *scene) createACL() kmsg.Request {
	return &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{readACL("User:"+s.name, "t")}}
}

func (s *scene) describeCredentials() kmsg.Request {
	return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: s.name}}}
}

func (s *scene) setCredential() kmsg.Request {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		{Name: s.name, Mechanism: 1, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: bytes.Repeat([]byte{1}, 32)},
	}}
}

func (s *scene) describeQuotas() kmsg.Request {
	return &kmsg.DescribeClientQuotasRequest{Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "user", Match: &s.name}}}
}
