package admin

var clusterRequests resourceTable
