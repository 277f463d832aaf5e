package pool_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"stowage.dev/stowage/fakes/scratch"
	"stowage.dev/stowage/mount"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/directory"
	"stowage.dev/stowage/volume/image"
	"stowage.dev/stowage/volume/internal/instant"
	"stowage.dev/stowage/volume/internal/podtest"
	"stowage.dev/stowage/volume/pool"
	"stowage.dev/stowage/volume/subvolume"
	"stowage.dev/stowage/volume/transfer"
	"stowage.dev/stowage/volume/volumetest"
)

// meddling is the directory backend, with something that happens after its preparation or in its pause.
type meddling struct {
	*directory.Backend

	prepared, paused func(context.Context) error
}

func (m *meddling) Is(backend volume.Backend) bool { return backend == m }

func (m *meddling) OpenInstant(ctx context.Context, from, to volume.Copy, steps *instant.Steps) error {
	err := m.Backend.OpenInstant(ctx, from, to, steps)
	if prepare := steps.Prepare; m.prepared != nil && steps.PausesPods {
		steps.Prepare = func(ctx context.Context) error { return errors.Join(prepare(ctx), m.prepared(ctx)) }
	}
	if take := steps.Take; m.paused != nil && steps.PausesPods {
		steps.Take = func(ctx context.Context) error { return errors.Join(m.paused(ctx), take(ctx)) }
	}
	return err
}

func podNode(t *testing.T, filesystem string) (podtest.Node, *meddling) {
	t.Parallel()
	backend := &meddling{Backend: directory.New()}
	n := podtest.Equip(t, volumetest.NewNode(t, volumetest.Subject{
		Backend: backend, Record: volume.Record{Quota: volume.QuotaPreferred}, Disk: scratch.Spec{Filesystem: filesystem, Size: 1 << 30},
	}))
	n.Store = pool.NewStore(pool.Options{
		StateDir: n.Dir, KubeletDir: n.Dir, HostRoot: n.HostRoot, Backends: []volume.Backend{backend, image.New(), subvolume.New()},
	})
	n.Info()
	return n, backend
}

func wantResumed(n podtest.Node, pod *podtest.Pod) {
	pod.Advance()
	n.Has(filepath.Join(n.Dir, "paused"))
}

func snapshotWithin(t *testing.T, n podtest.Node, c volume.Copy, limit time.Duration) error {
	return n.Store.CreateGroup(t.Context(), groupOf(n.Node, c), limit)
}

func TestPoolsSayWhetherDirectoriesHaveInstants(t *testing.T) {
	t.Parallel()
	for filesystem, want := range map[string][2]string{"ext4": {"no reflinks", "no reflinks"}, "xfs": {"cannot be paused", ""}} {
		t.Run(filesystem, func(t *testing.T) {
			n := nodeOf(t, directory.New(), filesystem)
			without := n.Info().Backends[0]
			with := podtest.Equip(t, n).Info().Backends[0]
			for i, got := range []volume.Ability{without, with} {
				if !strings.Contains(got.NoInstant, want[i]) || got.PausesPods != (want[i] == "") {
					t.Errorf("got %+v, want %q", got, want[i])
				}
			}
		})
	}
}

func TestADirectoryUnderLoadShowsOneInstant(t *testing.T) {
	t.Parallel()
	for _, filesystem := range []string{"xfs", "btrfs"} {
		t.Run(filesystem, func(t *testing.T) {
			n, _ := podNode(t, filesystem)
			c := n.Create()
			pod := n.NewPod(c)
			pod.Write()
			for range 5 {
				least := pod.Advance()
				n.Check(podtest.OneInstant(least, n.Must(n.TrySnapshot(c)).Data()))
			}
			least := pod.Advance()
			n.Check(podtest.OneInstant(least, n.Publish(n.Restore(c, c.Size))))

			s := newSink(t, c)
			s.during = func() error { pod.Advance(); return nil }
			n.Check(errors.Join(export(t, n.Node, s), podtest.OneInstant(least, s.tree)))
			if s.FileByFile {
				t.Error("the export is said to be no instant")
			}
			wantResumed(n, pod)

			// The check can fail: here it gets one file of a later moment.
			pod.Advance()
			later := n.Must(n.TrySnapshot(c)).Data()
			for _, name := range []string{"buffered", "mapped", "direct", "asynchronous", "scattered", "replaced", "linked"} {
				torn := t.TempDir()
				n.Check(transfer.CopyTree(t.Context(), s.tree, torn))
				n.Check(exec.Command("cp", filepath.Join(later, name), torn).Run())
				if podtest.OneInstant(0, torn) == nil {
					t.Errorf("a later %s passes for the same instant", name)
				}
			}
		})
	}
}

func TestAGroupWithPausedPodsShowsOneInstant(t *testing.T) {
	t.Parallel()
	for _, backends := range [][]string{{"directory", "directory"}, {"image", "directory"}, {"subvolume", "subvolume"}} {
		t.Run(strings.Join(backends, "+"), func(t *testing.T) {
			n, _ := podNode(t, map[bool]string{true: "btrfs", false: "xfs"}[backends[0] == "subvolume"])
			var sources []volume.Copy
			for _, backend := range backends {
				r := n.Record()
				r.Backend = backend
				sources = append(sources, n.Must(n.Store.Create(t.Context(), name, r)))
			}
			pod := n.NewPod(sources...)
			pod.Write()
			for range 3 {
				least, group := pod.Advance(), groupOf(n.Node, sources...)
				n.Check(n.Store.CreateGroup(t.Context(), group, time.Minute))
				var dirs []string
				for _, m := range group {
					r := volume.Record{Key: n.Record().Key, Size: sources[0].Size, Quota: volume.QuotaPreferred}
					dirs = append(dirs, n.Publish(n.Must(n.Store.CreateFrom(t.Context(), m.Record.Key, r, 0))))
				}
				n.Check(podtest.OneInstant(least, dirs...))
			}
			wantResumed(n, pod)
		})
	}
}

func TestCopiesThatShareAPodTakeTurnsToPauseIt(t *testing.T) {
	n, _ := podNode(t, "xfs")
	sources := []volume.Copy{n.Create(), n.Create()}
	pod := n.NewPod(sources...)
	pod.Write()
	var both errgroup.Group
	for _, c := range sources {
		both.Go(func() (err error) {
			for i := 0; i < 5 && err == nil; i++ {
				if snapshot, failed := n.TrySnapshot(c); failed != nil {
					err = failed
				} else {
					err = podtest.OneInstant(0, snapshot.Data())
				}
			}
			return err
		})
	}
	n.Check(both.Wait())
	wantResumed(n, pod)
}

func TestAPodThatComesDuringACopyIsPausedOrWaits(t *testing.T) {
	n, backend := podNode(t, "xfs")
	c := n.Create()
	n.NewPod(c)
	var late *podtest.Pod
	backend.prepared = func(context.Context) error {
		late = n.NewPod(c)
		late.Write()
		return nil
	}
	backend.paused = func(ctx context.Context) error {
		builder, err := n.Store.NewBuilder(ctx, volume.Spec{Handle: c.Handle})
		ended, end := context.WithCancel(ctx)
		if end(); err != nil || !errors.Is(builder.SetUp(ended, n.NewTarget()), volume.ErrBusy) || !late.Paused() {
			t.Errorf("a mount did not wait for the pause (%v), or the late pod runs", err)
		}
		return nil
	}
	n.Check(podtest.OneInstant(1, n.Must(n.TrySnapshot(c)).Data()))
}

func TestPodsAreResumedWhateverEndsTheCopy(t *testing.T) {
	n, backend := podNode(t, "xfs")
	c := n.Create()
	pod := n.NewPod(c)
	pod.Write()

	// This copy is stuck until the pod runs again.
	backend.paused = func(context.Context) error { pod.Advance(); return nil }
	n.Refused(volume.ErrFreezeLimit, snapshotWithin(t, n, c, 100*time.Millisecond))
	wantResumed(n, pod)

	backend.paused = func(context.Context) error { return n.Store.Thaw() }
	n.Refused(instant.ErrThawedEarly, snapshotWithin(t, n, c, time.Minute))
	wantResumed(n, pod)

	backend.paused = func(context.Context) error { return syscall.EIO }
	n.Refused(syscall.EIO, snapshotWithin(t, n, c, time.Minute))
	wantResumed(n, pod)
	n.Holds(c)
}

func TestAPodThatWaitsForAFrozenFilesystemIsResumed(t *testing.T) {
	n, _ := podNode(t, "xfs")
	r := n.Record()
	r.Backend = "image"
	c, other := n.Create(), n.Must(n.Store.Create(t.Context(), name, r))
	pod := n.NewPod(c, other)
	writer := pod.Write()
	n.Check(mount.Freeze(pod.Dirs[1]))
	// The writer cannot be killed until then.
	thaw := sync.OnceFunc(func() { n.Check(mount.Thaw(pod.Dirs[1])) })
	t.Cleanup(thaw)
	n.Eventually(func() error {
		// On Linux 5.10 only the stack tells.
		const waits = `grep -qs 'percpu_rwsem_wait\|sb_start_write' /proc/$0/task/*/wchan /proc/$0/task/*/stack`
		return exec.Command("sh", "-c", waits, strconv.Itoa(writer.Process.Pid)).Run()
	})
	err := snapshotWithin(t, n, c, 100*time.Millisecond)
	thaw()
	n.Refused(volume.ErrFreezeLimit, err)
	wantResumed(n, pod)
}

func TestAPodThatSomethingElseHasPausedStaysSo(t *testing.T) {
	n, _ := podNode(t, "xfs")
	c := n.Create()
	pod := n.NewPod(c)
	pod.Write()
	n.Check(os.WriteFile(n.Host.Path(pod.Group+"/cgroup.freeze"), []byte("1"), 0))
	n.Check(errors.Join(podtest.OneInstant(1, n.Must(n.TrySnapshot(c)).Data()), n.Store.Thaw()))
	if !pod.Paused() {
		t.Error("it was resumed")
	}
}

func TestAPodCanBeKilledWhileItIsPaused(t *testing.T) {
	n, backend := podNode(t, "xfs")
	c := n.Create()
	pod := n.NewPod(c)
	writer := pod.Write()
	backend.paused = func(context.Context) error {
		return errors.Join(writer.Process.Kill(), errOf(writer.Process.Wait()), os.Remove(n.Host.Path(pod.Group+"/container")), os.Remove(n.Host.Path(pod.Group)))
	}
	n.Check(podtest.OneInstant(1, n.Must(n.TrySnapshot(c)).Data()))
	n.Has(filepath.Join(n.Dir, "paused"))

	// With its mount and no group, nothing shows that it does not run.
	err := snapshotWithin(t, n, c, time.Millisecond)
	if n.Refused(volume.ErrInconsistent, err); !strings.Contains(err.Error(), "has no cgroup") {
		t.Errorf("the error is %v", err)
	}
}

// An agentOrder is for a store in a process of its own.
type agentOrder struct {
	Dir, HostRoot string
	Config        pool.Config
	Group         []pool.Member
	Dies          bool
}

const agentVariable = "STOWAGE_TEST_AGENT"

func agent(n podtest.Node, c volume.Copy, dies bool) *exec.Cmd {
	order, err := json.Marshal(agentOrder{n.Dir, n.HostRoot, n.Config, groupOf(n.Node, c), dies})
	n.Check(err)
	command := exec.Command("/proc/self/exe", "-test.run=^TestAKilledAgentsPodsAreResumedByTheNext$")
	command.Env = append(os.Environ(), agentVariable+"="+string(order))
	return command
}

func actAsAgent(t *testing.T, order agentOrder) {
	backend := &meddling{Backend: directory.New()}
	limit := time.Millisecond
	if order.Dies {
		limit, backend.paused = time.Minute, func(context.Context) error { return syscall.Kill(os.Getpid(), syscall.SIGKILL) }
	}
	store := pool.NewStore(pool.Options{StateDir: order.Dir, KubeletDir: order.Dir, HostRoot: order.HostRoot, Backends: []volume.Backend{backend}})
	t.Error(store.Open(t.Context(), order.Config).Err, store.CreateGroup(t.Context(), order.Group, limit))
}

func TestAKilledAgentsPodsAreResumedByTheNext(t *testing.T) {
	if order := (agentOrder{}); json.Unmarshal([]byte(os.Getenv(agentVariable)), &order) == nil {
		actAsAgent(t, order)
		return
	}
	n, _ := podNode(t, "xfs")
	c := n.Create()
	pod := n.NewPod(c)
	pod.Write()
	if said, err := agent(n, c, true).CombinedOutput(); !pod.Paused() {
		t.Fatalf("the agent did not die in the pause: %v: %s", err, said)
	}
	n.Check(n.NewStore().Thaw())
	wantResumed(n, pod)
	n.Restart()
	n.Holds(c)
}

func TestTheAgentNeverPausesItsOwnPod(t *testing.T) {
	n, _ := podNode(t, "xfs")
	c := n.Create()
	pod, said := n.NewPod(c), new(strings.Builder)
	inside := agent(n, c, false)
	inside.Stdout = said
	n.Host.Start(pod.Group+"/agent", inside)
	if err := inside.Wait(); !strings.Contains(said.String(), "is the agent's own") {
		t.Errorf("it ended with %v, and said %s", err, said)
	}
}
