// Package e2e tests the installed tandem binary from outside: what outlasts
// SIGKILL and SIGTERM, and whether the manual says what the binary does.
//
// A killed process leaves its unsynced writes with the kernel, so power cuts
// are tested elsewhere, on the lying disk of core/store/storetest.
package e2e
