// Package api declares the requests and answers of every operation, and their
// JSON and binary forms. The server's doors and the Go client share it.
package api
