// Package version says which release of Stowage this binary is.
package version

import "runtime/debug"

// release is set by the linker in `make dist`.
var release string

// String returns the release, or else the version that Go recorded: the
// module's under `go install`, the commit's in a checkout. With neither it
// returns "dev".
func String() string {
	info, _ := debug.ReadBuildInfo()
	return choose(release, info)
}

func choose(release string, info *debug.BuildInfo) string {
	switch {
	case release != "":
		return release
	case info == nil || info.Main.Version == "" || info.Main.Version == "(devel)":
		return "dev"
	default:
		return info.Main.Version
	}
}
