// Package apitest tests the public API from outside: raw JSON over real
// sockets, with none of Tandem's own encoders on the caller's side.
//
// Each topic has a file. A scenario given to eachDoor runs once through REST,
// once through WebSocket and once through NATS, each time on a new server. What
// only one door does is tested in the files named after that door. Every server
// comes from start.
package apitest
