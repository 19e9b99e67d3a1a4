// Package e2e tests the installed tandem binary from outside: what outlasts
// SIGKILL and SIGTERM, what a cluster outlasts, and whether the manual and the
// Docker files say what the binary does.
//
// A killed process leaves its unsynced writes with the kernel, so power cuts
// are tested elsewhere, on the lying disk of core/store/storetest.
package e2e
