package mount

import (
	"os"
	"testing"
	"time"

	"stowage.dev/stowage/fakes/scratch"
)

func TestWritesThroughALoopLeaveTheTimeOfAnImageOnXFS(t *testing.T) {
	t.Parallel()
	image, past := newImage(t, scratch.NewDisk(t, scratch.Spec{Filesystem: XFS}).Path, 1<<20), time.Unix(1e9, 0)
	check(t, os.Chtimes(image, past, past))
	loop, err := AttachLoop(t.Context(), image)
	check(t, err)
	if info, err := os.Stat(image); err != nil || info.ModTime().Equal(past) {
		t.Errorf("attaching did not change the time (%v)", err)
	}
	check(t, os.Chtimes(image, past, past), os.WriteFile(loop.Path(), []byte("data"), 0), loop.Sync())
	backs, err := loop.Backs(image)
	check(t, err, loop.Detach(), loop.Close())

	content, err := os.ReadFile(image)
	check(t, err)
	info, err := os.Stat(image)
	check(t, err)
	if string(content[:4]) != "data" || !info.ModTime().Equal(past) || !loop.DirectIO() || !backs {
		t.Errorf("the image starts with %q and has the time %s; direct I/O is %t, and Backs says %t",
			content[:4], info.ModTime(), loop.DirectIO(), backs)
	}
}
