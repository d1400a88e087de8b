package admin

var consumerRoutes []route
