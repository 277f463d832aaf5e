package copies

import (
	"context"
	"os"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/directory"
)

func startWith(t *testing.T, handles ...string) node {
	n := start(t)
	for _, handle := range handles {
		n.ask(handle, nil)
		n.answer(handle, v1alpha1.Ready, "")
	}
	return n
}

func TestAGroupIsTakenOnceAllOfItsMembersAreAskedFor(t *testing.T) {
	n := startWith(t, "data", "log")
	n.askForSnapshot("a", "data", "a", "b")
	n.snapshot("a", v1alpha1.Pending, "")
	n.holds(2)
	n.askForSnapshot("b", "log", "a", "b")
	var instants []time.Time
	for _, name := range []string{"a", "b"} {
		n.snapshot(name, v1alpha1.Ready, "")
		c, err := n.Store.Get(volume.Key{Handle: name})
		n.check(err)
		instants = append(instants, c.Created)
	}
	if !instants[0].Equal(instants[1]) {
		t.Errorf("the members show %v", instants)
	}
}

func TestAGroupSharesItsFailureAndIsTriedAgain(t *testing.T) {
	n := startWith(t, "data", "log")
	log, err := n.Store.Active("log")
	n.check(err)
	n.check(os.Rename(log.Data(), log.Data()+".aside"))
	n.askForSnapshot("a", "data", "a", "b")
	n.askForSnapshot("b", "log", "a", "b")
	n.snapshot("b", v1alpha1.Pending, v1alpha1.ReasonDamaged)
	n.holds(2)
	n.check(os.Rename(log.Data()+".aside", log.Data()))
	n.snapshot("b", v1alpha1.Ready, "")

	n.askForSnapshot("c", "data", "c", "d")
	n.askForSnapshot("d", "data", "c", "d")
	n.snapshot("c", v1alpha1.Refused, v1alpha1.ReasonInvalid)
	n.snapshot("d", v1alpha1.Refused, v1alpha1.ReasonInvalid)
	n.holds(4)
}

func TestTriesThatCostSomethingGrowRare(t *testing.T) {
	for _, test := range []struct {
		reason    string
		age, want time.Duration
	}{
		{v1alpha1.ReasonNoSpace, -time.Hour, 5 * time.Second},
		{v1alpha1.ReasonInconsistent, 4 * time.Minute, time.Minute},
		{v1alpha1.ReasonNoSpace, 24 * time.Hour, 5 * time.Minute},
		{v1alpha1.ReasonFreezeLimit, 0, time.Minute},
		{v1alpha1.ReasonFreezeLimit, 24 * time.Hour, time.Hour},
		{v1alpha1.ReasonOffline, time.Hour, 0},
	} {
		if got := backOff(&v1alpha1.Snapshot{}, test.reason, test.age); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

// tooSlow is a backend whose every snapshot outlasts the freeze limit.
type tooSlow struct{ *directory.Backend }

func (tooSlow) Snapshot(context.Context, volume.Copy, volume.Copy, volume.Freeze) (time.Time, error) {
	return time.Time{}, volume.ErrFreezeLimit
}

func TestAClonesSnapshotIsTriedAgainAfterTheFreezeLimit(t *testing.T) {
	t.Parallel()
	n := startOn(t, t.TempDir(), tooSlow{directory.New()})
	n.ask("data", nil)
	n.answer("data", v1alpha1.Ready, "")
	v, _ := n.Objects.Volumes.Get("data")
	clone := &v1alpha1.Snapshot{Spec: v1alpha1.SnapshotSpec{
		Location: v.Spec.Location, Storage: v.Spec.Storage, Source: "data", CloneFor: &v1alpha1.ClaimReference{Namespace: "shop", Name: "copy", UID: "1"},
	}}
	clone.Name, clone.Spec.Handle = "for-copy", "for-copy"
	_, err := n.Objects.Client.Snapshots().Create(t.Context(), clone, metav1.CreateOptions{})
	n.check(err)
	n.snapshot("for-copy", v1alpha1.Pending, v1alpha1.ReasonFreezeLimit)
	if got := backOff(clone, v1alpha1.ReasonFreezeLimit, 0); got != time.Minute {
		t.Errorf("it waits for %s", got)
	}
}
