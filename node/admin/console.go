package admin

var consoleRoutes []route
