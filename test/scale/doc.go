// Package scale holds the benchmarks that show how Tandem behaves at size.
//
// Each one builds the tandem command, runs it in a process of its own on
// loopback, prints every figure beside its goal, fails if it misses one, and
// removes its data. They read /proc, so they need Linux, and up to 6 GB under
// $TMPDIR. A plain "go test" runs none of them. Run one at a time:
//
//	go test ./test/scale -run '^$' -bench LogSeek -benchtime 1x -timeout 30m
package scale
