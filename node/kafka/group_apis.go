package kafka

// groupAPIs are the table's rows for consumer groups and their offsets.
func groupAPIs() []api { return nil }
