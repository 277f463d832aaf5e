package recovery

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/inventorytest"
)

type objects = inventory.Objects

const active, incoming, retired = v1alpha1.Active, v1alpha1.Incoming, v1alpha1.Retired

var report = inventorytest.Unclaimed

func wipe(o *objects) { o.Volumes, o.PersistentVolumes, o.Claims, o.Pods = nil, nil, nil, nil }

func kill(node *corev1.Node) { node.Status.Conditions[0].Status = corev1.ConditionUnknown }

// sameDisk has the pool of n2 show the disk of n1, or a clone of it.
func sameDisk(o *objects) {
	o.Pools[1].Status.ID = o.Pools[0].Status.ID
	report(o.Pools[1], 0, active)
}

// cloned is sameDisk, once the controller has seen both online.
func cloned(o *objects) {
	sameDisk(o)
	o.Pools[0].Spec.ClonedID, o.Pools[1].Spec.ClonedID = "id-n1", "id-n1"
}

// moving adds the target of a move to n2.
func moving(o *objects) *v1alpha1.Volume {
	source := o.Volumes[0]
	source.Labels = map[string]string{v1alpha1.MoveLabel: "m"}
	target := source.DeepCopy()
	target.Name, target.Spec.Epoch, target.Spec.Node, target.Spec.PoolID = "pvc-1.1", 1, "n2", "id-n2"
	target.Spec.Role, target.Status.Role, target.Status.Phase = incoming, incoming, v1alpha1.Copied
	o.Volumes = append(o.Volumes, target)
	return target
}

func snapshot(o *objects) {
	s := &v1alpha1.Snapshot{Spec: v1alpha1.SnapshotSpec{Location: o.Volumes[0].Spec.Location}}
	s.Name, s.Spec.Handle = "snap-1", "snap-1"
	o.Snapshots = append(o.Snapshots, s)
}

func TestRecover(t *testing.T) {
	const pv, claim, again = "create PersistentVolume pvc-1 (Retain)", "create claim shop/data", "make PersistentVolume pvc-1 again"
	decide := func(in *inventory.Inventory) []string {
		return inventorytest.Lines(Recover(nil, in, Options{Claims: true, Namespace: "shop"}), nil)
	}
	inventorytest.Run(t, decide, []inventorytest.Case{
		{Name: "healthy", Change: func(*objects) {}},
		{Name: "report lags", Change: func(o *objects) { report(o.Pools[0], 0, active) }},
		{Name: "other namespace", Change: func(o *objects) { wipe(o); report(o.Pools[0], 0, active).Claim.Namespace = "other" }},
		{Name: "being provisioned", Change: func(o *objects) { o.Volumes[0].Annotations, o.PersistentVolumes = nil, nil }},
		{Name: "move between two PersistentVolumes", Change: func(o *objects) {
			o.Volumes[0].Labels, o.PersistentVolumes = map[string]string{v1alpha1.MoveLabel: "m"}, nil
		}},
		{
			Name: "all lost", Change: func(o *objects) { wipe(o); report(o.Pools[0], 0, active) },
			Want: []string{"create Volume pvc-1 for 1Gi in pool default on n1", pv, claim},
		},
		{
			Name: "CRDs lost", Change: func(o *objects) { o.Volumes = nil; report(o.Pools[0], 0, active) },
			Want: []string{"create Volume"},
		},
		{
			Name: "stale UID", Change: func(o *objects) { o.Volumes, o.Claims[0].UID = nil, "2"; report(o.Pools[0], 0, active) },
			Want: []string{"set PersistentVolume pvc-1 to Retain", "create Volume", "have claim shop/data bind"},
		},
		{
			Name: "renamed PersistentVolume lost", Change: func(o *objects) { o.PersistentVolumes, o.Claims[0].Spec.VolumeName = nil, "renamed" },
			Want: []string{"create PersistentVolume renamed", "bind to renamed"},
		},
		{
			Name: "claim has a new volume",
			Change: func(o *objects) {
				o.PersistentVolumes, o.Claims[0].UID, o.Claims[0].Spec.VolumeName = nil, "2", "pvc-2"
			},
			Want: []string{pv, "now has volume pvc-2"},
		},
		{
			Name: "disk moved", Change: func(o *objects) { kill(o.Nodes[0]); sameDisk(o) },
			Want: []string{"delete Volume", "in pool default on n2", again, "on n1 is offline"},
		},
		{Name: "disk cloned", Change: sameDisk, Want: []string{"on n2 is left alone"}},
		{
			Name: "original of a clone dead", Change: func(o *objects) { cloned(o); kill(o.Nodes[0]) },
			Want: []string{"--salvage pvc-1 --node n2", "on n1 is offline"},
		},
		{Name: "disk cloned, and all lost", Change: func(o *objects) { wipe(o); cloned(o); report(o.Pools[0], 0, active) }, Want: []string{"left alone", "left alone"}},
		{
			Name: "etcd from the middle of a move",
			Change: func(o *objects) {
				target := moving(o)
				target.Status.Phase, target.Status.Role, o.Volumes[0].Status.Reason = v1alpha1.Ready, active, v1alpha1.ReasonMissing
			},
			Want: []string{"delete Volume pvc-1.1", "delete Volume pvc-1,", "create Volume pvc-1.1", again},
		},
		{Name: "a move at work", Change: func(o *objects) { moving(o) }},
		{
			Name: "what a cancelled move left is no successor",
			Change: func(o *objects) {
				wipe(o)
				report(o.Pools[0], 0, retired).Successor = 2
				report(o.Pools[1], 1, incoming)
			},
			Want: []string{"left alone", "left alone"},
		},
		{
			Name: "etcd from before a move", Change: func(o *objects) { report(o.Pools[1], 1, active) },
			Want: []string{"delete Volume pvc-1", "create Volume pvc-1.1", again},
		},
		{
			Name: "lost before the switch", Change: func(o *objects) { wipe(o); report(o.Pools[0], 0, active); report(o.Pools[1], 1, incoming) },
			Want: []string{"create Volume pvc-1 for", pv, claim, "pvc-1.1 of claim shop/data; it holds an unfinished copy"},
		},
		{
			Name: "lost during the switch", Change: func(o *objects) { wipe(o); report(o.Pools[0], 0, retired); report(o.Pools[1], 1, incoming) },
			Want: []string{"create Volume pvc-1.1 for", pv, claim, "a move replaced this copy; it is kept until"},
		},
		{
			Name: "only outdated copies", Change: func(o *objects) { wipe(o); report(o.Pools[0], 0, active); report(o.Pools[1], 1, retired) },
			Want: []string{"left alone", "left alone"},
		},
		{
			Name: "half made", Change: func(o *objects) { wipe(o); report(o.Pools[0], 0, active).Whole = false },
			Want: []string{"an unfinished copy"},
		},
		{
			Name: "two volumes of one claim",
			Change: func(o *objects) {
				wipe(o)
				report(o.Pools[0], 0, active)
				report(o.Pools[0], 0, active).Handle = "pvc-2"
			},
			Want: []string{"Volume pvc-1", pv, "Volume pvc-2", "PersistentVolume pvc-2", "one of 2 volumes", "one of 2 volumes"},
		},
		{
			Name: "snapshot", Change: func(o *objects) { s := report(o.Pools[0], 0, ""); s.Kind, s.Handle = "Snapshot", "snap-1" },
			Want: []string{"create Snapshot snap-1"},
		},
		{Name: "silent node", Change: func(o *objects) { o.Pools = o.Pools[:1] }, Want: []string{"n2 has not reported"}},
	})
}

func TestDiscard(t *testing.T) {
	discard := func(name, node string) func(*inventory.Inventory) []string {
		return func(in *inventory.Inventory) []string {
			return inventorytest.Lines(Discard(nil, in, []string{name, name}, DiscardOptions{Node: node}))
		}
	}
	// The move has switched, and both copies have been erased since.
	missing := func(o *objects) {
		target := moving(o)
		target.Spec.Role, target.Status.Role, target.Status.Phase, target.Status.Reason = active, active, v1alpha1.Ready, v1alpha1.ReasonMissing
		o.Volumes = o.Volumes[1:]
	}
	inUse := []string{"error: cannot discard pvc-1: it belongs to claim shop/data"}
	inventorytest.Run(t, discard("pvc-1", ""), []inventorytest.Case{
		{Name: "bound", Change: func(*objects) {}, Want: inUse},
		{Name: "bound, with no Volume", Change: func(o *objects) { o.Volumes = nil; report(o.Pools[0], 0, active) }, Want: inUse},
		{Name: "bound, with no PersistentVolume", Change: func(o *objects) { o.PersistentVolumes = nil }, Want: inUse},
		{
			Name: "bound, with neither", Change: func(o *objects) { o.Volumes, o.PersistentVolumes = nil, nil; report(o.Pools[0], 0, active) },
			Want: inUse,
		},
		{Name: "bound, with no data", Change: func(o *objects) { o.Volumes = nil }, Want: []string{"no online pool holds"}},
		{Name: "released, with no data", Change: func(o *objects) { o.Volumes, o.Claims = nil, nil }, Want: []string{"and erase nothing", "If that turns up"}},
		{Name: "unknown", Change: wipe, Want: []string{"no online pool holds"}},
		{Name: "released", Change: func(o *objects) { o.Claims = nil }, Want: []string{"delete PersistentVolume", "erase pvc-1 in", "this is the only copy"}},
		{
			Name: "released after a move", Change: func(o *objects) { o.Claims, o.Volumes[0].Name = nil, "pvc-1.1" },
			Want: []string{"delete PersistentVolume pvc-1", "erase pvc-1.1", "this is the only copy"},
		},
		{Name: "offline", Change: func(o *objects) { o.Claims = nil; kill(o.Nodes[0]) }, Want: []string{"stowage forget"}},
		{Name: "released during a move", Change: func(o *objects) { o.Claims = nil; moving(o) }, Want: []string{"cancel the move first"}},
		{Name: "missing during a move", Change: missing, Want: []string{"cancel the move first"}},
		{
			Name: "released, in a move that etcd has brought back", Change: func(o *objects) { missing(o); o.Claims = nil },
			Want: []string{"delete PersistentVolume", "erase pvc-1.1", "this is the only copy"},
		},
		{Name: "twins", Change: func(o *objects) { report(o.Pools[1], 0, active) }, Want: []string{"--node"}},
		{Name: "not ours", Change: func(o *objects) { o.PersistentVolumes[0].Spec.CSI.Driver = "other" }, Want: []string{"not Stowage's"}},
	})
	inventorytest.Run(t, discard("pvc-1", "n2"), []inventorytest.Case{
		{Name: "a twin", Change: sameDisk, Want: []string{"add --only-copy"}},
		{Name: "the disk has moved", Change: func(o *objects) { kill(o.Nodes[0]); sameDisk(o) }, Want: []string{"run `stowage recover`"}},
		{Name: "the original is dead", Change: func(o *objects) { kill(o.Nodes[0]); cloned(o) }, Want: inUse},
		{Name: "all objects lost", Change: func(o *objects) { wipe(o); report(o.Pools[1], 0, active) }, Want: []string{"this is the only copy, and"}},
	})
	inventorytest.Run(t, discard("pvc-1.1", ""), []inventorytest.Case{
		{Name: "etcd from before a move", Change: func(o *objects) { report(o.Pools[1], 1, active) }, Want: []string{"run `stowage recover`"}},
		{Name: "left by a move", Change: func(o *objects) { report(o.Pools[1], 1, incoming) }, Want: []string{"erase pvc-1.1"}},
		{
			Name: "left by a move whose source is down", Change: func(o *objects) { kill(o.Nodes[0]); report(o.Pools[1], 1, incoming) },
			Want: []string{"no other whole copy"},
		},
	})
	insist := func(in *inventory.Inventory) []string {
		return inventorytest.Lines(Discard(nil, in, []string{"pvc-1"}, DiscardOptions{Node: "n2", OnlyCopy: true}))
	}
	inventorytest.Run(t, insist, []inventorytest.Case{
		{Name: "a twin, insisting", Change: sameDisk, Want: []string{"erase pvc-1 in pool default on n2", "this is the only copy"}},
		{Name: "a claim's only copy, insisting", Change: func(o *objects) { kill(o.Nodes[0]); sameDisk(o) }, Want: inUse},
	})
	inventorytest.Run(t, discard("snap-1", ""), []inventorytest.Case{
		{Name: "snapshot", Change: snapshot, Want: []string{"erase snap-1"}},
		{
			Name: "snapshot in use", Change: func(o *objects) { snapshot(o); o.SnapshotContents = inventorytest.Content("snap-1") },
			Want: []string{"belongs to VolumeSnapshot shop/nightly"},
		},
		{
			Name: "snapshot of a group that is being taken", Change: func(o *objects) { snapshot(o); o.GroupContents = inventorytest.GroupContent("snap-1") },
			Want: []string{"belongs to VolumeGroupSnapshotContent together"},
		},
		{
			Name: "unclaimed snapshot in use",
			Change: func(o *objects) {
				s := report(o.Pools[0], 0, "")
				s.Kind, s.Handle, o.SnapshotContents = "Snapshot", "snap-1", inventorytest.Content("snap-1")
			},
			Want: []string{"belongs to VolumeSnapshot shop/nightly"},
		},
	})
}

func TestForget(t *testing.T) {
	decide := func(in *inventory.Inventory) []string { return inventorytest.Lines(Forget(nil, in, "n1", "")) }
	const volume, pool = "delete Volume pvc-1", "delete Pool n1.default"
	offline := func(o *objects) { o.Pools[0].Status.Online = false }
	inventorytest.Run(t, decide, []inventorytest.Case{
		{Name: "alive", Change: func(*objects) {}, Want: []string{"is online"}},
		{Name: "only the agent is down", Change: func(o *objects) { o.Agents = nil }, Want: []string{"is online"}},
		{
			Name: "dead", Change: func(o *objects) { kill(o.Nodes[0]); snapshot(o) },
			Want: []string{"delete claim shop/data", "delete pod shop/app", "delete PersistentVolume", volume, "delete Snapshot", pool, "kubectl delete node"},
		},
		{Name: "disk is elsewhere", Change: func(o *objects) { offline(o); sameDisk(o) }, Want: []string{"stowage recover"}},
		{Name: "retired copy", Change: func(o *objects) { offline(o); o.Volumes[0].Spec.Role, o.Volumes[0].Status.Role = retired, retired }, Want: []string{volume, pool}},
		{
			Name: "source of a move", Change: func(o *objects) { offline(o); moving(o) },
			Want: []string{"delete claim", "delete pod", "delete PersistentVolume", volume, pool, "--salvage pvc-1.1 --node n2"},
		},
		{
			Name:   "source of a move that has sent all",
			Change: func(o *objects) { offline(o); moving(o).Status.Phase, o.Volumes[0].Spec.Sealed = v1alpha1.Ready, true },
			Want:   []string{volume, pool},
		},
		{
			Name: "later claim of the same name", Change: func(o *objects) { offline(o); o.Claims[0].UID = "2" },
			Want: []string{"delete PersistentVolume", volume, pool},
		},
		{
			Name: "being provisioned", Change: func(o *objects) { offline(o); o.PersistentVolumes, o.Claims[0].Spec.VolumeName = nil, "" },
			Want: []string{"choose another node", volume, pool},
		},
	})
}

func TestSalvage(t *testing.T) {
	decide := func(in *inventory.Inventory) []string {
		return inventorytest.Lines(Salvage(nil, in, "pvc-1.1", "", Options{Claims: true}))
	}
	unfinished := func(o *objects) { report(o.Pools[1], 1, incoming).Whole = false }
	inventorytest.Run(t, decide, []inventorytest.Case{
		{Name: "nothing of that name", Change: wipe, Want: []string{"no online pool holds"}},
		{Name: "the volume is well", Change: unfinished, Want: []string{"the newest data is whole"}},
		{Name: "an old agent", Change: func(o *objects) { wipe(o); unfinished(o); o.Pools[1].Status.Features = nil }, Want: []string{"finish upgrading"}},
		{
			Name: "forgotten", Change: func(o *objects) { wipe(o); unfinished(o) },
			Want: []string{"create Volume pvc-1.2", "wait", "make pvc-1.2", "create PersistentVolume pvc-1", "create claim", "may be old, partial or damaged"},
		},
		{
			Name: "under the same claim", Change: func(o *objects) { kill(o.Nodes[0]); unfinished(o) },
			Want: []string{"create Volume pvc-1.2", "wait", "delete Volume pvc-1,", "make pvc-1.2", "make PersistentVolume pvc-1 again", "is given up"},
		},
	})
}

func TestReidentify(t *testing.T) {
	on := func(node string) func(*inventory.Inventory) []string {
		return func(in *inventory.Inventory) []string {
			return inventorytest.Lines(Reidentify(nil, in, node, v1alpha1.DefaultPool))
		}
	}
	inventorytest.Run(t, on("n1"), []inventorytest.Case{{Name: "the original", Change: sameDisk, Want: []string{"it is the original"}}})
	inventorytest.Run(t, on("n3"), []inventorytest.Case{{Name: "no such pool", Change: sameDisk, Want: []string{"not online"}}})
	inventorytest.Run(t, on("n2"), []inventorytest.Case{
		{Name: "the clone", Change: sameDisk, Want: []string{"a new ID", "pvc-1 of claim shop/data is set aside"}},
		{Name: "a volume of the clone's own", Change: func(o *objects) { wipe(o); sameDisk(o) }, Want: []string{"a new ID"}},
	})
}
