package core

import "runtime/debug"

// Version is the module's version as the Go tool stamped it, or "devel" for a build without one.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
