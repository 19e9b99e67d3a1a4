// Package core holds what every part of Tandem agrees on: messages and their encoding, names and patterns, errors,
// limits and the clock.
//
// Start with [Message], which is a message as programs see it. [Record] is the same message encoded, in the one form
// that the wire and the disk share, and [Batch] is the records of one publish. A failure that reaches a user is an
// [Error] with a [Kind]. limits.go has every bound of the server, and [Scanner] reads the JSON of requests.
package core
