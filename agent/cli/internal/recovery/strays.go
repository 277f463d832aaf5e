// Package recovery plans the way back from a loss: it rebuilds objects from what
// the pools hold, erases storage that is no longer wanted, and clears what a dead
// machine or disk left behind. Each plan can be interrupted, and made again.
package recovery

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/volume"
)

// planner collects the steps of one plan. The client is used only when they run.
type planner struct {
	plan.Plan

	client *client.Set
	in     *inventory.Inventory
}

// stray is a copy on disk that no object names.
type stray struct {
	v1alpha1.UnclaimedCopy

	at v1alpha1.Location
}

// strays returns what the online pools report, newest epoch first.
func strays(in *inventory.Inventory) []stray {
	named := map[v1alpha1.Location]bool{}
	for _, v := range in.Volumes {
		named[v.Spec.Location] = true
	}
	for _, snapshot := range in.Snapshots {
		named[snapshot.Spec.Location] = true
	}
	var all []stray
	for _, pool := range in.Pools {
		for _, found := range pool.Status.Unclaimed {
			at := v1alpha1.Location{Handle: found.Handle, Epoch: found.Epoch, Node: pool.Spec.Node, Pool: pool.Spec.Name, PoolID: pool.Status.ID}
			// A pool's report lags a little behind the objects.
			if in.Serving(pool) && !named[at] {
				all = append(all, stray{found, at})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b stray) int { return cmp.Or(cmp.Compare(a.Handle, b.Handle), cmp.Compare(b.Epoch, a.Epoch)) })
	return all
}

func (s stray) name() string { return v1alpha1.VolumeName(s.Handle, s.Epoch) }

func (s stray) isSnapshot() bool { return s.Kind == string(volume.KindSnapshot) }

// volume returns the Volume that names the copy. It is established, so that the
// node adopts the copy and never makes an empty one.
func (s stray) volume(role v1alpha1.Role) *v1alpha1.Volume {
	v := &v1alpha1.Volume{
		ObjectMeta: metav1.ObjectMeta{Name: s.name()},
		Spec:       v1alpha1.VolumeSpec{Location: s.at, Storage: s.Storage, Role: role},
	}
	v1alpha1.Establish(v)
	return v
}

func (s stray) snapshot() *v1alpha1.Snapshot {
	snapshot := &v1alpha1.Snapshot{
		ObjectMeta: metav1.ObjectMeta{Name: s.name()},
		Spec:       v1alpha1.SnapshotSpec{Location: s.at, Storage: s.Storage, Source: s.Source},
	}
	v1alpha1.Establish(snapshot)
	return snapshot
}

// newest returns the copy of one volume that holds its latest data, or nil if
// none of them does. The copies come newest epoch first.
func newest(copies []stray) *stray {
	for i, c := range copies {
		switch {
		case c.Role == v1alpha1.Retired:
			// Its successor is somewhere else, and all before it are older still.
			return nil
		case !c.Whole:
		case c.Role == v1alpha1.Active:
			return &copies[i]
		// A move retires its source only after the target is verified.
		case i+1 < len(copies) && copies[i+1].Role == v1alpha1.Retired:
			return &copies[i]
		}
	}
	return nil
}

func place(at v1alpha1.Location) string { return "pool " + at.Pool + " on " + at.Node }

func claimText(ref v1alpha1.ClaimReference) string { return "claim " + ref.Namespace + "/" + ref.Name }

func (p *planner) persistentVolumes() plan.Client[*corev1.PersistentVolume] {
	return p.client.Kube.CoreV1().PersistentVolumes()
}
