package admin

var consumerRequests resourceTable
