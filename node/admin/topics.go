package admin

var topicRoutes []route
