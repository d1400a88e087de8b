package admin

var managementRequests resourceTable
