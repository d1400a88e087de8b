package admin

var messageRequests resourceTable
