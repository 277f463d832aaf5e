package pool_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/image"
)

func TestBadRequestsLeaveNothing(t *testing.T) {
	n := newNode(t, "ext4")
	for _, edit := range []func(*volume.Record){
		func(r *volume.Record) { r.Handle = "../escape" },
		func(r *volume.Record) { r.Handle = "" },
		func(r *volume.Record) { r.Handle = "a.0" },
		func(r *volume.Record) { r.Handle = strings.Repeat("a", 129) },
		func(r *volume.Record) { r.Epoch = -1 },
		func(r *volume.Record) { r.Size = 0 },
		func(r *volume.Record) { r.Backend = "tape" },
		func(r *volume.Record) { r.Mode = "Object" },
		func(r *volume.Record) { r.MountOptions = []string{strings.Repeat("ro,", 1<<15)} },
	} {
		r := n.Record()
		edit(&r)
		n.Refused(volume.ErrInvalid, errOf(n.Store.Create(t.Context(), name, r)))
	}
	huge := n.Record()
	huge.Size = 1<<63 - 1
	n.Refused(volume.ErrNoSpace, errOf(n.Store.Create(t.Context(), name, huge)))
	n.Refused(volume.ErrInvalid, n.Store.Erase(t.Context(), name, volume.Key{Handle: ".."}))
	n.Holds()
}

func TestACopyOfAnotherMakeIsRefused(t *testing.T) {
	n := newNode(t, "ext4")
	n.Subject.Record.Mode = volume.Filesystem
	source := n.Create()
	for _, edit := range []func(*volume.Record){
		func(r *volume.Record) { r.Backend = "directory" },
		func(r *volume.Record) { r.Filesystem = "xfs" },
		func(r *volume.Record) { r.Key = source.Key },
	} {
		r := n.Record()
		edit(&r)
		n.Refused(volume.ErrInvalid, errOf(n.Store.CreateFrom(t.Context(), source.Key, r, 0)))
	}
	n.Holds(source)
}

func TestOnlyTheActiveUnsealedCopyMounts(t *testing.T) {
	n := newNode(t, "ext4")
	ctx, source := t.Context(), n.Create()
	set := func(c volume.Copy, edit func(*volume.Record)) error { return errOf(n.Store.Update(ctx, c.Key, edit)) }
	role := func(role volume.Role) func(*volume.Record) { return func(r *volume.Record) { r.Role = role } }
	next := n.Subject.Record
	next.Key = volume.Key{Handle: source.Handle, Epoch: 1}
	incoming := n.Must(n.Store.Receive(ctx, name, next))
	n.Must(n.Store.Complete(ctx, incoming.Key))

	target := n.Publish(source)
	n.Check(set(source, func(r *volume.Record) { r.Sealed = true }))
	n.Check(n.SetUp(source, volume.Spec{}, target))
	n.RefusesToPublish(volume.ErrNotActive, source, volume.Spec{})
	n.Refused(volume.ErrInUse, set(source, role(volume.Retired)))
	n.Unpublish(target)
	n.Check(set(source, role(volume.Retired)))
	n.RefusesToPublish(volume.ErrNotActive, source, volume.Spec{})

	n.Refused(volume.ErrInvalid, set(source, role(volume.Active)))
	n.Refused(volume.ErrInvalid, set(source, func(r *volume.Record) { r.Used = false }))
	n.Refused(volume.ErrInvalid, set(incoming, func(r *volume.Record) { r.Size++ }))
	n.Check(set(incoming, role(volume.Active)))
	n.Publish(source)
	for c, want := range map[volume.Key]bool{source.Key: false, incoming.Key: true} {
		if used, err := n.Store.InUse(c); err != nil || used != want {
			t.Errorf("InUse(%s) = %t, %v", c, used, err)
		}
	}
}

func TestAHeldCopyIsNotErased(t *testing.T) {
	n := newNode(t, "ext4")
	c := n.Create()
	_, release, err := n.Store.Hold(c.Key)
	n.Check(err)
	n.Refused(volume.ErrInUse, n.Store.Erase(t.Context(), name, c.Key))
	n.Unpublish(n.Publish(c))
	release()
	n.Erase(c)
}

func TestAnEraseThatFailsIsFinishedLater(t *testing.T) {
	n := newNode(t, "ext4")
	c := n.Create()
	file, err := os.Open(c.Data())
	n.Check(err)
	const immutable, extents = 0x10, 0x80000
	n.Check(unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, extents|immutable))
	for range 2 {
		n.Refused(os.ErrPermission, n.Store.Erase(t.Context(), name, c.Key))
		if state := n.Must(n.Store.Get(c.Key)).State; state != volume.Erasing || n.Info().Allocated != c.Size {
			t.Errorf("the copy is %s, and the pool says %+v", state, n.Info())
		}
		n.RefusesToPublish(volume.ErrNotActive, c, volume.Spec{})
		n.Refused(volume.ErrConflict, errOf(n.Store.Create(t.Context(), name, c.Record)))
		n.Restart()
	}
	n.Check(unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, extents))
	n.Check(file.Close())
	n.Holds()
}

func TestASlowVolumeDelaysNoOther(t *testing.T) {
	n := newNode(t, "ext4")
	entered, leave := make(chan bool), make(chan bool)
	n.Subject.Backend = racedImages{image.New(), func() { entered <- true; <-leave }}
	n.Restart()
	slow := n.Create()
	done := make(chan error)
	go func() { done <- errOf(n.Store.Grow(t.Context(), slow.Key, 2*slow.Size)) }()
	<-entered

	other := n.Create()
	n.Unpublish(n.Publish(other))
	n.Erase(other)
	n.Check(n.Store.Health(t.Context(), slow.Key))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	n.Refused(volume.ErrBusy, n.Store.Erase(ended, name, slow.Key))
	close(leave)
	n.Check(<-done)
}
