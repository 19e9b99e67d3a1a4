// Package compat tests that this build keeps what each pinned release promised: its data opens whole,
// and its routes, fields and metrics are all there. docs/compatibility.md describes the checks.
//
// A release is a folder under testdata, named after its commit. The script "pin" fills it by running
// the tests named PinnedRelease in that commit's own source, where they record in place of comparing.
package compat
