// Package apitest tests the public API from outside: raw JSON over real sockets, with none of Tandem's own encoders on
// the caller's side.
//
// Each topic has a file, and each run of a scenario has a new server, which comes from start. A scenario about the
// engines is given to anyProtocol, and runs through REST, WebSocket or NATS in rotation. One about what the protocols
// do is given to eachProtocol, and runs through all three. What only one protocol does is tested in the files named
// after it.
package apitest
