package admin

var consoleRequests resourceTable
