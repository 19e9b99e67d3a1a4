// Package porttest finds addresses for servers that must know each other's before they start.
package porttest
