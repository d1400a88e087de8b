package admin

var topicRequests resourceTable
