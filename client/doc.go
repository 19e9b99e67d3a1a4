// Package client is the Go client of Tandem.
//
// A [Client] hands out a [Log] or a [Queue] by name. Their plain methods make
// one request and do not retry. A [Producer], [Queue.Consume], [Group.Consume]
// and [Log.Follow] retry, and so ride out a server's restart.
//
// Test a failure with errors.Is and a kind, such as [NotFound].
package client
