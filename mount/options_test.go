package mount

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestParseOptions(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		lists      []string
		attributes int
		filesystem []string
	}{
		{nil, 0, nil},
		{[]string{"", "defaults,,"}, 0, nil},
		{[]string{"ro", "rw"}, unix.MOUNT_ATTR_RDONLY, nil},
		{[]string{"noexec, nosuid", "exec"}, unix.MOUNT_ATTR_NOSUID, nil},
		{[]string{"strictatime,noatime"}, unix.MOUNT_ATTR_NOATIME, nil},
		{[]string{"noatime,relatime"}, 0, nil},
		{[]string{"discard,commit=30"}, 0, []string{"discard", "commit=30"}},
		{[]string{`context="u:r:t:s0:c1,c2",nodev`}, unix.MOUNT_ATTR_NODEV, []string{`context="u:r:t:s0:c1,c2"`}},
	} {
		got, err := ParseOptions(test.lists...)
		if err != nil || got.attributes != test.attributes || !slices.Equal(got.filesystem, test.filesystem) {
			t.Errorf("ParseOptions(%q) = %+v, %v", test.lists, got, err)
		}
	}
	for _, bad := range []string{
		"-o", "a b", "a;b", "$(id)", "a\x00", "a=", "=b", `a="b`, "a=/dev/sda", "source=x", "ro,remount", "norecovery",
		strings.Repeat("a", 256),
	} {
		if _, err := ParseOptions(bad); !errors.Is(err, ErrOption) {
			t.Errorf("ParseOptions(%q) gave %v", bad, err)
		}
	}
}
