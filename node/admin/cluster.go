package admin

var clusterRoutes []route
