package moving

import (
	"io"
	"slices"
	"testing"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	it "stowage.dev/stowage/agent/cli/internal/inventorytest"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/placement"
)

func thirdNode(o *inventory.Objects) {
	it.Standby(o)
	node, pool := o.Nodes[1].DeepCopy(), o.Pools[1].DeepCopy()
	node.Name, pool.Name, pool.Spec.Node, pool.Status.ID = "n3", v1alpha1.PoolName("n3", pool.Spec.Name), "n3", "id-n3"
	pool.Status.Features = append(pool.Status.Features, v1alpha1.FeatureStandby)
	o.Nodes, o.Pools = append(o.Nodes, node), append(o.Pools, pool)
}

func successorOnN3(o *inventory.Objects) *v1alpha1.Volume {
	thirdNode(o)
	v := o.Volumes[1].DeepCopy()
	v.Name, v.Spec.Epoch, v.Spec.Node, v.Spec.PoolID, v.Status = "pvc-1.2", 2, "n3", "id-n3", v1alpha1.VolumeStatus{}
	o.Volumes = append(o.Volumes, v)
	return v
}

// movingTo has the claim, whose standby is on n2, on its way to a node.
func movingTo(node string) func(*inventory.Objects) {
	return func(o *inventory.Objects) {
		thirdNode(o)
		v := o.Volumes[0].DeepCopy()
		v.Name, v.Spec.Epoch, v.Spec.Node, v.Spec.PoolID, v.Status = "pvc-1.2", 2, node, "id-"+node, v1alpha1.VolumeStatus{}
		v.Spec.Role, v.Labels = v1alpha1.Incoming, map[string]string{v1alpha1.MoveLabel: "1"}
		o.Volumes = append(o.Volumes, v)
	}
}

func TestDrainMovesNoStandby(t *testing.T) {
	it.Run(t, func(in *inventory.Inventory) []string {
		cluster := placement.New(placement.Objects{
			Nodes: in.Nodes, Pods: in.Pods, Claims: in.Claims, PersistentVolumes: in.PersistentVolumes, Volumes: in.Volumes, Pools: in.Pools,
		})
		e := evacuate(cluster, DrainOptions{Scope: Scope{Node: "n2"}})
		r := relocate(cluster, in, Scope{Node: "n2"})
		return slices.Concat([]string{e.String()}, r.leaving, r.obstacles)
	}, []it.Case{
		{Name: "a place", Change: thirdNode, Want: []string{"[] [] []", "the standby of claim shop/data is made anew on n3"}},
		{Name: "none", Change: it.Standby, Want: []string{"[] [] []", "`stowage standby data --remove -n shop` does without it"}},
		{Name: "pinned", Change: func(o *inventory.Objects) { thirdNode(o); o.Standbys[0].Spec.Node = "n2" }, Want: []string{"[] [] []", "its Standby names n2"}},
		{Name: "begun", Change: func(o *inventory.Objects) { successorOnN3(o) }, Want: []string{"[] [] []", "is erased here once"}},
		{Name: "moving here", Change: movingTo("n2"), Want: []string{"is just arriving", "cancel that, or undrain to let it finish"}},
		{Name: "the last good copy", Change: it.Stranded, Want: []string{"[] [] []", "may be the last good copy"}},
	})
}

func TestDrainWaitsForAStandbyToLeave(t *testing.T) {
	it.Run(t, func(in *inventory.Inventory) []string {
		r := &relocation{Scope: Scope{Node: "n2"}, answers: true}
		pending, stuck := r.pending(in.Lineage("pvc-1"), in.Volumes[1], plan.NewNews(io.Discard))
		if stuck {
			return []string{pending, "stuck"}
		}
		return slices.DeleteFunc([]string{pending}, func(text string) bool { return text == "" })
	}, []it.Case{
		{Name: "no successor", Change: it.Standby, Want: []string{"the controller to replace", "stuck"}},
		{Name: "filling", Change: func(o *inventory.Objects) { successorOnN3(o) }, Want: []string{"node n3 to fill"}},
		{Name: "moving elsewhere", Change: movingTo("n3"), Want: []string{"the controller to replace"}},
		{Name: "moving here", Change: movingTo("n2"), Want: []string{"the controller to replace", "stuck"}},
		{Name: "ordered", Change: func(o *inventory.Objects) {
			it.Standby(o)
			o.Volumes[1].Spec.Order = o.Volumes[1].Spec.OrderTo(v1alpha1.Erase)
		}, Want: []string{"node n2 to carry out the order"}},
		{Name: "erased", Change: func(o *inventory.Objects) { it.Standby(o); o.Volumes[1].Status.Phase = v1alpha1.Erased }},
	})
}
