package recovery

import (
	"testing"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	it "stowage.dev/stowage/agent/cli/internal/inventorytest"
	"stowage.dev/stowage/agent/internal/lineage"
)

func TestARestoreInPlaceIsNotMisread(t *testing.T) {
	restoring := func(o *objects) { it.Restoring(o) }
	it.Run(t, func(in *inventory.Inventory) []string { return it.Lines(Recover(nil, in, Options{}), nil) }, []it.Case{
		{Name: "recover, while rebinding", Change: func(o *objects) { restoring(o); o.PersistentVolumes = nil }, Want: []string{"is left alone"}},
		{Name: "recover, afterwards", Change: it.Restored},
		{
			Name: "recover, with an etcd from before it ended and the volume moved on",
			Change: func(o *objects) {
				it.Restoring(o).Status.Reason, o.Volumes[0].Status.Role = v1alpha1.ReasonMissing, v1alpha1.Diverged
				report(o.Pools[0], 2, active)
			},
			Want: []string{"delete Volume pvc-1.1", "set pvc-1 in pool default on n1 aside", "create Volume pvc-1.2", "make PersistentVolume pvc-1 again"},
		},
		{
			Name: "recover, with an etcd from before it ended and another took over",
			Change: func(o *objects) {
				it.Restoring(o).Status.Role, o.Volumes[0].Status.Role = v1alpha1.Diverged, v1alpha1.Diverged
				report(o.Pools[0], 2, active)
			},
			Want: []string{"delete Volume pvc-1.1", "set pvc-1 in", "create Volume pvc-1.2", "make PersistentVolume pvc-1 again"},
		},
		{
			Name: "recover, with only the old copy", Change: func(o *objects) { it.Restored(o); o.Volumes, o.PersistentVolumes = o.Volumes[:1], nil },
		},
	})
	discard := func(name string) func(*inventory.Inventory) []string {
		return func(in *inventory.Inventory) []string {
			return it.Lines(Discard(nil, in, []string{name}, DiscardOptions{}))
		}
	}
	it.Run(t, discard("pvc-1.1"), []it.Case{{Name: "discard the new copy", Change: restoring, Want: []string{"with --cancel"}}})
	it.Run(t, discard("pvc-1"), []it.Case{
		{Name: "discard the old copy", Change: it.Restored, Want: []string{"add --only-copy"}},
		{Name: "discard it too early", Change: func(o *objects) { restoring(o); o.Volumes[0].Spec.Role = v1alpha1.Diverged }, Want: []string{"no other whole copy"}},
	})
	keepsClaim := []string{"delete Volume pvc-1,", "delete Pool n1", "The Node object stays"}
	it.Run(t, func(in *inventory.Inventory) []string { return it.Lines(Forget(nil, in, "n1", "")) }, []it.Case{
		{Name: "forget meanwhile", Change: func(o *objects) { restoring(o); kill(o.Nodes[0]) }, Want: keepsClaim},
		{
			Name: "forget both copies, while rebinding",
			Change: func(o *objects) {
				v := it.Restoring(o)
				v.Spec.Node, v.Spec.PoolID, o.PersistentVolumes = "n1", "id-n1", nil
				kill(o.Nodes[0])
			},
			Want: append([]string{"delete claim shop/data, giving up its 1Gi", "delete pod shop/app", "delete Volume pvc-1.1"}, keepsClaim...),
		},
		{
			Name: "forget while a move rebinds",
			Change: func(o *objects) {
				moving(o)
				lineage.Mark{Saved: o.PersistentVolumes[0]}.Put(o.Volumes[0])
				o.PersistentVolumes = nil
				kill(o.Nodes[0])
			},
			Want: []string{"a move is replacing the PersistentVolume of claim shop/data; run this again"},
		},
		{
			Name: "forget a move whose PersistentVolume was deleted", Change: func(o *objects) { moving(o); o.PersistentVolumes = nil; kill(o.Nodes[0]) },
			Want: []string{"delete claim shop/data", "delete pod", "delete Volume pvc-1,", "delete Pool n1", "is kept", "The Node object stays"},
		},
		{Name: "forget afterwards", Change: func(o *objects) { it.Restored(o); kill(o.Nodes[0]) }, Want: keepsClaim},
	})
}
