// Package docs holds the one document that a node serves.
package docs

import _ "embed" // for OpenAPI

// OpenAPI describes /api/v1. A test of package admin writes it.
//
//go:embed openapi.json
var OpenAPI []byte
