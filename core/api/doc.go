// Package api declares the requests and answers of every operation, and their JSON and binary forms.
// The server's protocols and the Go client share it.
//
// The types are in a file for each resource: log.go, queue.go, group.go, exchange.go and so on. resource.go has the
// parts that they share. A request comes in through [Bind] or [BindQuery], or as a [RawMessage]. An answer goes out
// through [AppendJSON] or [AppendBinary], and carries its messages still encoded, as [Run] values.
//
// A field's json tag is its public name, and a min tag is the smallest number that Bind takes for it. The wire tag is
// its name when one node passes a call on to another, and must not change even if the field is renamed.
package api
