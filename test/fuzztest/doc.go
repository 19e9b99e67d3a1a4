// Package fuzztest sends a real server whole operations with extreme values, through REST, WebSocket and NATS. The
// server must stay up, answer no internal error, start again on what it has stored, and stay within its memory budget.
//
// Requests are drawn by reflection from the server's table of operations, so a new operation or field is covered
// without a change here. Values that are drawn blindly are mostly refused and prove little. So the test starts from an
// ordinary request that the server accepts, pushes one field to an extreme, keeps that if the server still accepts it,
// and goes on to the next field. Names, receipts and cursors come from earlier requests and their answers.
//
// "go test" runs one short round from a fixed seed. A long run also has rounds at the widest limits and on a cluster,
// and reports the operations that kept another client waiting longest:
//
//	go test ./test/fuzztest -v -timeout 2h -rounds 30 -seed 0
//
// Seed 0 takes a fresh seed and prints it. A seed repeats the same choices, though background work may change what they
// meet.
package fuzztest
