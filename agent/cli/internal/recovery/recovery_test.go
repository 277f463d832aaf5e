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

var report = inventorytest.Stray

func wipe(o *objects) { o.Volumes, o.PersistentVolumes, o.Claims, o.Pods = nil, nil, nil, nil }

func kill(node *corev1.Node) { node.Status.Conditions[0].Status = corev1.ConditionUnknown }

func snapshot(o *objects) {
	s := &v1alpha1.Snapshot{Spec: v1alpha1.SnapshotSpec{Location: o.Volumes[0].Spec.Location}}
	s.Name, s.Spec.Handle = "snap-1", "snap-1"
	o.Snapshots = append(o.Snapshots, s)
}

func TestRecover(t *testing.T) {
	const pv, claim = "create PersistentVolume pvc-1 (Retain)", "create claim shop/data"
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
			Name: "disk moved", Change: func(o *objects) { kill(o.Nodes[0]); report(o.Pools[1], 0, active) },
			Want: []string{"delete Volume", "in pool default on n2", "delete PersistentVolume", pv, "bind", "on n1 is offline"},
		},
		{
			Name: "disk cloned", Change: func(o *objects) { report(o.Pools[1], 0, active) },
			Want: []string{"pvc-1 in pool default on n2 is left alone"},
		},
		{
			Name: "etcd from before a move", Change: func(o *objects) { report(o.Pools[1], 1, active) },
			Want: []string{"delete Volume pvc-1", "create Volume pvc-1.1", "delete PersistentVolume", pv, "bind"},
		},
		{
			Name: "lost before the switch", Change: func(o *objects) { wipe(o); report(o.Pools[0], 0, active); report(o.Pools[1], 1, incoming) },
			Want: []string{"create Volume pvc-1 for", pv, claim, "pvc-1.1 in pool default on n2 is left alone: it was never finished"},
		},
		{
			Name: "lost during the switch", Change: func(o *objects) { wipe(o); report(o.Pools[0], 0, retired); report(o.Pools[1], 1, incoming) },
			Want: []string{"create Volume pvc-1.1 for", pv, claim, "a move has replaced it"},
		},
		{
			Name: "only outdated copies", Change: func(o *objects) { wipe(o); report(o.Pools[0], 0, active); report(o.Pools[1], 1, retired) },
			Want: []string{"left alone", "left alone"},
		},
		{
			Name: "half made", Change: func(o *objects) { wipe(o); report(o.Pools[0], 0, active).Whole = false },
			Want: []string{"never finished"},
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
			return inventorytest.Lines(Discard(nil, in, []string{name, name}, node))
		}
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
		{Name: "unknown", Change: wipe, Want: []string{"no online pool holds"}},
		{Name: "released", Change: func(o *objects) { o.Claims = nil }, Want: []string{"delete PersistentVolume", "erase pvc-1 in"}},
		{
			Name: "released after a move", Change: func(o *objects) { o.Claims, o.Volumes[0].Name = nil, "pvc-1.1" },
			Want: []string{"delete PersistentVolume pvc-1", "erase pvc-1.1"},
		},
		{Name: "offline", Change: func(o *objects) { o.Claims = nil; kill(o.Nodes[0]) }, Want: []string{"stowage forget"}},
		{Name: "twins", Change: func(o *objects) { report(o.Pools[1], 0, active) }, Want: []string{"--node"}},
		{Name: "not ours", Change: func(o *objects) { o.PersistentVolumes[0].Spec.CSI.Driver = "other" }, Want: []string{"not Stowage's"}},
	})
	inventorytest.Run(t, discard("pvc-1", "n2"), []inventorytest.Case{
		{Name: "one twin", Change: func(o *objects) { report(o.Pools[1], 0, active) }, Want: []string{"erase pvc-1 in pool default on n2"}},
	})
	inventorytest.Run(t, discard("snap-1", ""), []inventorytest.Case{
		{Name: "snapshot", Change: snapshot, Want: []string{"erase snap-1"}},
		{
			Name: "snapshot in use", Change: func(o *objects) { snapshot(o); o.SnapshotContents = map[string]string{"snap-1": "c"} },
			Want: []string{"belongs to VolumeSnapshotContent c"},
		},
		{
			Name: "stray snapshot in use",
			Change: func(o *objects) {
				s := report(o.Pools[0], 0, "")
				s.Kind, s.Handle, o.SnapshotContents = "Snapshot", "snap-1", map[string]string{"snap-1": "c"}
			},
			Want: []string{"belongs to VolumeSnapshotContent c"},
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
		{Name: "disk is elsewhere", Change: func(o *objects) { offline(o); report(o.Pools[1], 0, active) }, Want: []string{"stowage recover"}},
		{Name: "retired copy", Change: func(o *objects) { offline(o); o.Volumes[0].Spec.Role = retired }, Want: []string{volume, pool}},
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
