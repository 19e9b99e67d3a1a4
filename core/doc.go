// Package core holds what every part of Tandem agrees on: messages and their
// encoding, names and patterns, errors, limits and the clock.
package core
