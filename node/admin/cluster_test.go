package admin

var clusterRequests = resourceTable{rows: []resourceRow{{pattern: "GET /api/v1/cluster"}, {pattern: "GET /api/v1/doctor"}}}
