package version

import (
	"runtime/debug"
	"testing"
)

func TestChoose(t *testing.T) {
	module := func(version string) *debug.BuildInfo { return &debug.BuildInfo{Main: debug.Module{Version: version}} }
	for name, test := range map[string]struct {
		release string
		info    *debug.BuildInfo
		want    string
	}{
		"release archive": {"v1.2.3", module("v1.2.3+dirty"), "v1.2.3"},
		"go install":      {"", module("v1.2.0"), "v1.2.0"},
		"no VCS stamp":    {"", module("(devel)"), "dev"},
		"no build info":   {"", nil, "dev"},
	} {
		if got := choose(test.release, test.info); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
