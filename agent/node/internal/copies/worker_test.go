package copies

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/events"
	"stowage.dev/stowage/agent/node/internal/own"
	"stowage.dev/stowage/fakes/apiserver"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/directory"
	"stowage.dev/stowage/volume/pool"
)

// node is a worker over a real pool of directories. Its transfers end when a test says so.
type node struct {
	*Worker

	t      *testing.T
	passes chan error
}

func (node) Check(v1alpha1.Location) error { return nil }
func (node) Changed(string)                {}

func (n node) Fill(ctx context.Context, _ *v1alpha1.Volume, _ volume.Copy, _ func(v1alpha1.Progress)) error {
	select {
	case err := <-n.passes:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func start(t *testing.T) node {
	t.Parallel()
	return startIn(t, t.TempDir())
}

func startIn(t *testing.T, dir string) node { return startOn(t, dir, directory.New()) }

func startOn(t *testing.T, dir string, backend volume.Backend) node {
	n := node{t: t, passes: make(chan error)}
	set, err := client.New(apiserver.Start(t).Config())
	n.check(err)
	store := pool.NewStore(pool.Options{StateDir: t.TempDir(), KubeletDir: t.TempDir(), Backends: []volume.Backend{backend}})
	n.check(store.Open(t.Context(), pool.Config{Name: "default", Path: filepath.Join(dir, "pool"), Create: true, Volatile: true, Reserve: "0"}).Err)
	n.Worker = New(Options{Store: store, Objects: own.New(set, "a"), Pools: n, Filler: n, Events: events.Wrap(&record.FakeRecorder{})})
	n.check(n.Objects.Start(t.Context()))
	var running sync.WaitGroup
	running.Go(func() { n.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return n
}

func (n node) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n node) ask(handle string, edit func(*v1alpha1.Volume)) {
	v := &v1alpha1.Volume{ObjectMeta: metav1.ObjectMeta{Name: handle}, Spec: v1alpha1.VolumeSpec{
		Location: v1alpha1.Location{Handle: handle, Node: "a", Pool: "default"}, Role: v1alpha1.Active,
		Storage: v1alpha1.Storage{Backend: "directory", Quota: "preferred", Size: resource.MustParse("1Mi")},
	}}
	if edit != nil {
		edit(v)
	}
	_, err := n.Objects.Client.Volumes().Create(n.t.Context(), v, metav1.CreateOptions{})
	n.check(err)
}

func (n node) change(handle, spec string) {
	written, err := n.Objects.Client.Volumes().Patch(n.t.Context(), handle, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
	n.check(err)
	apiserver.Eventually(n.t, "the change is seen", func() bool {
		v, ok := n.Objects.Volumes.Get(handle)
		return ok && v.Generation == written.Generation
	})
}

// answer waits until the node answers the present spec with a phase and reason.
func (n node) answer(handle string, phase v1alpha1.Phase, reason string) v1alpha1.VolumeStatus {
	n.t.Helper()
	var v *v1alpha1.Volume
	apiserver.Eventually(n.t, handle+" is "+string(phase)+" "+reason, func() (ok bool) {
		v, ok = n.Objects.Volumes.Get(handle)
		return ok && v.Status.ObservedGeneration == v.Generation && v.Status.Phase == phase && v.Status.Reason == reason
	})
	return *v.Status.DeepCopy()
}

func (n node) holds(copies int) {
	n.t.Helper()
	if held := n.Store.Copies(); len(held) != copies {
		n.t.Fatalf("the pool holds %+v, want %d copies", held, copies)
	}
}

func incoming(v *v1alpha1.Volume) {
	v.Spec.Role, v.Spec.Source = v1alpha1.Incoming, &v1alpha1.Source{Kind: v1alpha1.FromVolume, Handle: v.Name, Node: "b"}
}

func TestEstablishedVolumeIsNeverMadeAnew(t *testing.T) {
	n := start(t)
	n.ask("lost", func(v *v1alpha1.Volume) { v1alpha1.Establish(v) })
	if status := n.answer("lost", v1alpha1.Pending, v1alpha1.ReasonMissing); !meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionHealthy) {
		t.Errorf("conditions: %+v", status.Conditions)
	}
	n.holds(0)
}

func TestOnlyAnOrderThatNamesTheCopyErasesIt(t *testing.T) {
	n := start(t)
	n.ask("data", nil)
	n.answer("data", v1alpha1.Ready, "")
	_, err := n.Store.Update(t.Context(), volume.Key{Handle: "data"}, func(r *volume.Record) { r.Used = true })
	n.check(err)

	n.check(n.Objects.Client.Volumes().Delete(t.Context(), "data", metav1.DeleteOptions{}))
	n.ask("data", func(v *v1alpha1.Volume) {
		v.Spec.Order = &v1alpha1.Order{Action: v1alpha1.Erase, Handle: "data", Epoch: 1}
	})
	n.answer("data", v1alpha1.Pending, v1alpha1.ReasonInvalid)
	n.change("data", `{"order":{"action":"Abandon","epoch":0}}`)
	n.answer("data", v1alpha1.Pending, v1alpha1.ReasonUsed)
	n.holds(1)
	n.change("data", `{"order":{"action":"Erase"}}`)
	n.answer("data", v1alpha1.Erased, "")
	n.holds(0)
}

func TestWhatDoesNotFitReservesNothing(t *testing.T) {
	n := start(t)
	n.ask("huge", func(v *v1alpha1.Volume) { v.Spec.Size = resource.MustParse("10Pi") })
	n.answer("huge", v1alpha1.Refused, v1alpha1.ReasonNoSpace)
	n.holds(0)

	n.ask("data", nil)
	n.answer("data", v1alpha1.Ready, "")
	for _, step := range []struct{ ask, size, reason string }{{"10Pi", "1Mi", v1alpha1.ReasonNoSpace}, {"2Mi", "2Mi", v1alpha1.ConditionGrown}} {
		n.change("data", `{"size":"`+step.ask+`"}`)
		status := n.answer("data", v1alpha1.Ready, "")
		if grown := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionGrown); status.Size.String() != step.size || grown.Reason != step.reason {
			t.Errorf("asked for %s, got %s and %+v", step.ask, status.Size, grown)
		}
	}
}

func TestIncomingCopyBecomesActiveAndNeverGoesBack(t *testing.T) {
	n := start(t)
	n.ask("data", incoming)
	n.passes <- errors.New("the peer is down")
	n.passes <- nil
	n.answer("data", v1alpha1.Copied, "")
	n.change("data", `{"source":{"final":true}}`)
	n.passes <- nil
	n.answer("data", v1alpha1.Ready, "")
	if _, err := n.Store.Active("data"); err == nil {
		t.Fatal("the incoming copy can be mounted")
	}
	for _, step := range [][2]v1alpha1.Role{{v1alpha1.Active, v1alpha1.Active}, {v1alpha1.Retired, v1alpha1.Retired}, {v1alpha1.Active, v1alpha1.Retired}} {
		n.change("data", `{"role":"`+string(step[0])+`"}`)
		if role := n.answer("data", v1alpha1.Ready, "").Role; role != step[1] {
			t.Errorf("asked for %s, got %s", step[0], role)
		}
	}
	// An etcd restored from the time of the move takes the copy for a spare.
	n.change("data", `{"role":"Incoming","order":{"action":"Abandon","handle":"data","epoch":0}}`)
	n.answer("data", v1alpha1.Ready, v1alpha1.ReasonUsed)
}

func TestOrderStopsATransferThatDelaysNoOther(t *testing.T) {
	n := start(t)
	n.ask("slow", incoming)
	n.answer("slow", v1alpha1.Filling, "")
	n.ask("quick", nil)
	n.answer("quick", v1alpha1.Ready, "")
	n.change("slow", `{"order":{"action":"Abandon","handle":"slow","epoch":0}}`)
	n.answer("slow", v1alpha1.Erased, "")
	n.holds(1)
}

func (n node) askForSnapshot(name, source string, group ...string) {
	v, _ := n.Objects.Volumes.Get(source)
	s := &v1alpha1.Snapshot{Spec: v1alpha1.SnapshotSpec{Location: v.Spec.Location, Storage: v.Spec.Storage, Source: source, Group: group}}
	s.Name, s.Spec.Handle = name, name
	_, err := n.Objects.Client.Snapshots().Create(n.t.Context(), s, metav1.CreateOptions{})
	n.check(err)
}

func (n node) snapshot(name string, phase v1alpha1.Phase, reason string) {
	n.t.Helper()
	apiserver.Eventually(n.t, name+" is "+string(phase)+" "+reason, func() bool {
		s, ok := n.Objects.Snapshots.Get(name)
		return ok && s.Status.Phase == phase && s.Status.Reason == reason
	})
}

func TestSnapshotHoldsTheVolumesFiles(t *testing.T) {
	n := start(t)
	n.ask("data", nil)
	n.answer("data", v1alpha1.Ready, "")
	source, err := n.Store.Active("data")
	n.check(err)
	n.check(os.WriteFile(filepath.Join(source.Data(), "file"), []byte("kept"), 0o600))

	n.askForSnapshot("snap", "data")
	n.snapshot("snap", v1alpha1.Ready, "")

	n.ask("restored", func(v *v1alpha1.Volume) {
		v.Spec.Source = &v1alpha1.Source{Kind: v1alpha1.FromSnapshot, Handle: "snap", Node: "a", Pool: "default"}
	})
	n.answer("restored", v1alpha1.Ready, "")
	restored, err := n.Store.Active("restored")
	n.check(err)
	if text, err := os.ReadFile(filepath.Join(restored.Data(), "file")); string(text) != "kept" {
		t.Errorf("read %q, %v", text, err)
	}
}

// The record of a copy in a pool that was read-only may know nothing of its move.
func TestAPodGetsNoCopyThatItsVolumeSealsOrRetires(t *testing.T) {
	n := start(t)
	n.ask("data", nil)
	n.answer("data", v1alpha1.Ready, "")
	c, err := n.Store.Active("data")
	n.check(err)
	n.check(n.withhold(c))
	for _, spec := range []string{`{"sealed":true,"successor":1}`, `{"sealed":false,"role":"Retired"}`} {
		n.change("data", spec)
		if err := n.withhold(c); !errors.Is(err, volume.ErrNotActive) {
			t.Errorf("with %s: got %v", spec, err)
		}
	}
	// This disk knows that the move was given up, and so that the object is from the past.
	c.Successor = 1
	n.check(n.withhold(c))

	// An order that cannot be carried out keeps any pass from changing the record.
	n.ask("left", nil)
	n.answer("left", v1alpha1.Ready, "")
	n.change("left", `{"role":"Retired","order":{"action":"Erase","handle":"other","epoch":0}}`)
	builder, err := n.Store.NewBuilder(t.Context(), volume.Spec{Handle: "left"})
	n.check(err)
	if err := builder.SetUp(t.Context(), filepath.Join(t.TempDir(), "absent", "target")); !errors.Is(err, volume.ErrNotActive) {
		t.Errorf("the mount gave %v", err)
	}
}
