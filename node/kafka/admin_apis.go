package kafka

// adminAPIs are the table's rows for configs, placement, users, ACLs and quotas.
func adminAPIs() []api {
	return []api{
		serve(0, 4, (*Server).describeConfigs),
		serve(0, 2, (*Server).alterConfigs),
		serve(0, 1, (*Server).incrementalAlterConfigs),
		serve(0, 1, (*Server).listConfigResources).limitedTo(smallFrameBytes),

		serve(0, 0, (*Server).describeTopicPartitions),
		serve(0, 5, (*Server).describeLogDirs),
		serve(0, 2, (*Server).electLeaders),
		serve(0, 1, (*Server).alterPartitionReassignments),
		serve(0, 0, (*Server).listPartitionReassignments),

		serve(0, 3, (*Server).describeACLs).limitedTo(smallFrameBytes),
		serve(0, 3, (*Server).createACLs),
		serve(0, 3, (*Server).deleteACLs),
		serve(0, 0, (*Server).describeCredentials).limitedTo(smallFrameBytes),
		serve(0, 0, (*Server).alterCredentials),
		serve(0, 1, (*Server).describeQuotas).limitedTo(smallFrameBytes),
		serve(0, 1, (*Server).alterQuotas),
	}
}
