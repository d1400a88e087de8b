package admin

var messageRoutes []route
