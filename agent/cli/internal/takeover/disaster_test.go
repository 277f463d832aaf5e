package takeover

import (
	"errors"
	"io"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/inventorytest"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/volume"
)

// halfway has the objects of a take-over of pvc-1 on n2, before or after its switch.
func halfway(o *inventory.Objects, switched bool) (old, target *v1alpha1.Volume) {
	old, target = o.Volumes[0], inventorytest.Restoring(o)
	if switched {
		lineage.SetAside(old, 1)
		lineage.Activate(target)
		o.Pods = nil
	}
	return old, target
}

// planner returns what a new run of a command starts with, for the claim data.
func (w *world) planner() (Planner, Wish) {
	p := Planner{Plan: &plan.Plan{}, Client: w.set, Cluster: w.survey(), News: plan.NewNews(io.Discard)}
	claim := must(w.set.Kube.CoreV1().PersistentVolumeClaims("shop").Get(w.Context(), "data", metav1.GetOptions{}))
	wish := Wish{Present: must(Find(p.Cluster, claim)), Source: &v1alpha1.Source{Kind: v1alpha1.FromBackup}}
	wish.Mark = lineage.TakeOverOf(wish.Copies.TakingOver())
	wish.Storage, wish.Pool = wish.Present.Storage()
	return p, wish
}

func TestASecondRunReplacesACopyThatCanNeverTakeOver(t *testing.T) {
	for name, harm := range map[string]func(*v1alpha1.VolumeStatus){
		"lost":      func(status *v1alpha1.VolumeStatus) { status.Reason = v1alpha1.ReasonMissing },
		"set aside": func(status *v1alpha1.VolumeStatus) { status.Role = v1alpha1.Diverged },
	} {
		for _, switched := range []bool{false, true} {
			w := newWorld(t, func(o *inventory.Objects) {
				_, target := halfway(o, switched)
				harm(&target.Status)
			})
			p, wish := w.planner()
			g := must(p.begin([]Wish{wish}, "run"))
			must(0, p.Run(t.Context(), io.Discard))
			waiting, err := w.run(g)
			if got := w.String(); waiting != "" || err != nil || !strings.Contains(got, "pvc-1.2 Live") || strings.Contains(got, "marked") {
				t.Errorf("%s, switched %t: it waits for %q, with the error %v: %s", name, switched, waiting, err, got)
			}
		}
	}
}

func TestItIsTooLateToCancelWhatADiskHasSwitched(t *testing.T) {
	for _, reached := range []v1alpha1.Role{v1alpha1.Incoming, v1alpha1.Active} {
		p, wish := newWorld(t, func(o *inventory.Objects) {
			old, target := halfway(o, false)
			old.Status.Role, target.Status.Role = v1alpha1.Diverged, reached
		}).planner()
		if err := p.Cancel([]Present{wish.Present}); !errors.Is(err, errTooLate) {
			t.Errorf("with the new copy %s on its disk: got %v", reached, err)
		}
	}
}

func TestATakeOverFromThePastIsLeftToRecover(t *testing.T) {
	for name, command := range map[string]func(Planner, Wish) error{
		"again":  func(p Planner, wish Wish) error { return p.TakeOver([]Wish{wish}) },
		"cancel": func(p Planner, wish Wish) error { return p.Cancel([]Present{wish.Present}) },
	} {
		for _, switched := range []bool{false, true} {
			// The take-over had ended and the volume had moved on, before etcd went back.
			w := newWorld(t, func(o *inventory.Objects) {
				_, target := halfway(o, switched)
				target.Status.Reason = v1alpha1.ReasonMissing
				o.Pools[0].Status.Unclaimed = []v1alpha1.UnclaimedCopy{
					{Kind: string(volume.KindVolume), Handle: "pvc-1", Epoch: 2, Role: v1alpha1.Active, Whole: true, Storage: target.Spec.Storage},
				}
			})
			p, wish := w.planner()
			if err := command(p, wish); err == nil || !strings.Contains(err.Error(), "run `stowage recover`") {
				t.Errorf("%s, switched %t: got %v, and the steps %v", name, switched, err, p.Steps)
			}
		}
	}
}
