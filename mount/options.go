package mount

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrOption means that a mount option is malformed, forbidden or unknown.
var ErrOption = errors.New("bad mount option")

// Options are parsed mount options.
type Options struct {
	// attributes are the MOUNT_ATTR flags, which belong to one mount.
	attributes int
	// filesystem are the options that all mounts of a filesystem share.
	filesystem []string
}

// attributeChanges says which attributes an option clears, and then sets.
var attributeChanges = map[string]struct{ clear, set int }{
	"defaults":    {},
	"rw":          {},
	"ro":          {set: unix.MOUNT_ATTR_RDONLY},
	"nosuid":      {set: unix.MOUNT_ATTR_NOSUID},
	"suid":        {clear: unix.MOUNT_ATTR_NOSUID},
	"nodev":       {set: unix.MOUNT_ATTR_NODEV},
	"dev":         {clear: unix.MOUNT_ATTR_NODEV},
	"noexec":      {set: unix.MOUNT_ATTR_NOEXEC},
	"exec":        {clear: unix.MOUNT_ATTR_NOEXEC},
	"nodiratime":  {set: unix.MOUNT_ATTR_NODIRATIME},
	"diratime":    {clear: unix.MOUNT_ATTR_NODIRATIME},
	"noatime":     {clear: unix.MOUNT_ATTR__ATIME, set: unix.MOUNT_ATTR_NOATIME},
	"strictatime": {clear: unix.MOUNT_ATTR__ATIME, set: unix.MOUNT_ATTR_STRICTATIME},
	"relatime":    {clear: unix.MOUNT_ATTR__ATIME},
	"atime":       {clear: unix.MOUNT_ATTR__ATIME},
}

// forbiddenOptions name another device or path, ask for another operation, or
// skip the journal's replay.
var forbiddenOptions = []string{
	"source", "logdev", "rtdev", "journal_dev", "journal_path", "usrjquota", "grpjquota",
	"bind", "rbind", "move", "remount", "loop", "noload", "norecovery",
}

// maxOptionLength is the most that fsconfig takes.
const maxOptionLength = 255

var (
	// One option ends at a comma, unless that is quoted, as in an SELinux context.
	optionPattern = regexp.MustCompile(`(?:[^,"]|"[^"]*"|")+`)
	validOption   = regexp.MustCompile(`^[a-zA-Z][-\w]*(=([-\w.:]+|"[-\w.:,]+"))?$`)
)

// ParseOptions parses options as mount(8) spells them. Nothing undoes "ro".
func ParseOptions(lists ...string) (Options, error) {
	var options Options
	for _, list := range lists {
		for _, option := range optionPattern.FindAllString(list, -1) {
			if err := options.add(strings.TrimSpace(option)); err != nil {
				return Options{}, err
			}
		}
	}
	return options, nil
}

func (o *Options) add(option string) error {
	if change, ok := attributeChanges[option]; ok {
		o.attributes = o.attributes&^change.clear | change.set
		return nil
	}
	key, _, _ := strings.Cut(option, "=")
	switch {
	case len(option) > maxOptionLength:
		return fmt.Errorf("%w: %.20q... is longer than %d bytes", ErrOption, option, maxOptionLength)
	case slices.Contains(forbiddenOptions, key):
		return fmt.Errorf("%w: %q is not allowed on a volume", ErrOption, key)
	case !validOption.MatchString(option):
		return fmt.Errorf("%w: %q is not of the form name or name=value", ErrOption, option)
	}
	o.filesystem = append(o.filesystem, option)
	return nil
}

// ReadOnly reports whether the mount is to be read-only.
func (o Options) ReadOnly() bool { return o.attributes&unix.MOUNT_ATTR_RDONLY != 0 }

// WithReadOnly returns the options, made read-only if readOnly is set.
func (o Options) WithReadOnly(readOnly bool) Options {
	if readOnly {
		o.attributes |= unix.MOUNT_ATTR_RDONLY
	}
	return o
}

// CheckBindable refuses options that only a filesystem of one's own can take.
func (o Options) CheckBindable() error {
	if len(o.filesystem) > 0 {
		return fmt.Errorf("%w: %q belongs to a whole filesystem, and a bind mount cannot apply it", ErrOption, o.filesystem[0])
	}
	return nil
}

// legacyFlags returns the attributes as flags for mount(2).
func (o Options) legacyFlags() uintptr {
	flags := map[int]uintptr{
		unix.MOUNT_ATTR_RDONLY:      unix.MS_RDONLY,
		unix.MOUNT_ATTR_NOSUID:      unix.MS_NOSUID,
		unix.MOUNT_ATTR_NODEV:       unix.MS_NODEV,
		unix.MOUNT_ATTR_NOEXEC:      unix.MS_NOEXEC,
		unix.MOUNT_ATTR_NODIRATIME:  unix.MS_NODIRATIME,
		unix.MOUNT_ATTR_NOATIME:     unix.MS_NOATIME,
		unix.MOUNT_ATTR_STRICTATIME: unix.MS_STRICTATIME,
	}
	var all uintptr
	for attribute, flag := range flags {
		if o.attributes&attribute != 0 {
			all |= flag
		}
	}
	return all
}
