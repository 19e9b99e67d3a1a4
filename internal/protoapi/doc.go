// Package protoapi has the requests and answers of the operations that only other brokers' protocols call. They have
// no REST route and no JSON form, so they promise nothing to clients. They do travel between the nodes of a cluster,
// so every field has a `wire` tag, which never changes.
//
// Names in them are as stored; see core.EscapeName. A request about many things fails as a whole only if nothing can
// be said about its parts. Otherwise each part of the answer has its own error, whose reason tells the protocol which
// code to send.
package protoapi
