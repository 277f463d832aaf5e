package recovery

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/lineage"
)

// Options narrow or widen a recovery.
type Options struct {
	// Namespace, if set, leaves alone what belonged to claims in others.
	Namespace string
	// Claims has missing claims and their namespaces created too.
	Claims bool
}

type recoverer struct {
	planner
	Options

	// reserved holds the PersistentVolumes that are, or will be, reserved by name.
	reserved []*corev1.PersistentVolume
}

// Recover plans the objects that are missing for what the pools hold. It erases nothing.
func Recover(c *client.Set, in *inventory.Inventory, options Options) *plan.Plan {
	r := &recoverer{planner: planner{client: c, in: in}, Options: options}
	for _, s := range in.UnnamedSnapshots() {
		if r.wants(s.Spec.Claim) {
			r.recoverSnapshot(s)
		}
	}
	for _, handle := range in.Handles() {
		if l := in.Lineage(handle); slices.ContainsFunc(l.Copies, func(c *lineage.Copy) bool { return r.wants(c.Storage.Claim) }) {
			r.recoverVolume(l)
		}
	}
	r.recoverClaims()
	r.noteBlindSpots()
	return &r.Plan
}

func (r *recoverer) wants(claim v1alpha1.ClaimReference) bool {
	return r.Namespace == "" || r.Namespace == claim.Namespace
}

func (r *recoverer) recoverVolume(l lineage.Lineage) {
	// A failover cannot end without a PersistentVolume to replace.
	if v := inventory.Promoted(l); v != nil && l.Live.Serves() && lineage.TakeOverOf(v).Saved == nil && len(r.in.WithHandle(v.Spec.Handle)) == 0 {
		r.recoverPersistentVolume(v)
		return
	}
	if trouble := inventory.TakeOverTrouble(l); trouble != nil && !inventory.Overtaken(l) {
		r.Notef("The volume of %s is left alone: %s; %s.", claimText(l.TakingOver().Spec.Claim), trouble.Problem, trouble.Cure)
		return
	}
	if v := l.Salvaging(); v != nil {
		r.finishSalvage(l, v)
		return
	}
	for _, c := range l.Unnamed() {
		if c != l.Live {
			trouble := r.in.UnnamedTrouble(l, c)
			r.Notef("A copy in %s is left alone: %s; %s.", place(c.Location), trouble.Problem, trouble.Cure)
		}
	}
	switch v := l.Current(); {
	case l.NeedsRecovery() && l.Live.Reachable:
		r.rebuild(l)
	// Otherwise the controller is at work on it, and a PersistentVolume may be on its way.
	case v != nil && v1alpha1.IsEstablished(v) && !l.Moving():
		r.recoverPersistentVolume(v)
	}
}

// rebuild replaces a volume's objects with one for its live copy.
func (r *recoverer) rebuild(l lineage.Lineage) {
	v := l.Live.Object()
	r.makeWay(l, v)
	r.Add(fmt.Sprintf("create Volume %s for %s in %s", v.Name, &v.Spec.Size, place(v.Spec.Location)), func(ctx context.Context) error {
		_, err := r.client.Volumes().Create(ctx, v, metav1.CreateOptions{})
		return err
	})
	r.recoverPersistentVolume(v)
	if l.Live.OnClonedDisk {
		r.Notef("%s lies on a disk that was cloned, or is a clone. Its twin may have had newer data.", v.Name)
	}
}

// makeWay gives v the claim that the volume has now, and deletes the objects of the other copies,
// but for a standby that can go on and the old copy of a failover.
func (r *recoverer) makeWay(l lineage.Lineage, v *v1alpha1.Volume) {
	for _, pv := range r.in.WithHandle(v.Spec.Handle) {
		if ref := pv.Spec.ClaimRef; ref != nil {
			v.Spec.Claim = v1alpha1.ClaimReference{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}
		}
	}
	// This comes first: with a Volume to order, the controller would erase a released volume.
	r.disarm(v)
	for _, c := range l.Copies {
		switch old := c.Volume; {
		case old == nil || old == v:
		// A take-over that the disks have left behind goes with its Volume.
		case old.Name == v.Name, lineage.TakesOver(old):
			r.deleteVolume(old)
		case c.Standing == lineage.Leaving || lineage.IsSetAside(old):
		case c.Standing == lineage.StandingBy && c.Whole && c.Node != v.Spec.Node:
		case leftByFailover(l, c):
			r.Add(fmt.Sprintf("set %s in %s aside as diverged, and keep it", old.Name, place(c.Location)), func(ctx context.Context) error {
				return plan.Edit(ctx, r.client.Volumes(), old, func(old *v1alpha1.Volume) error { lineage.SetAside(old, v.Spec.Epoch); return nil })
			})
		default:
			r.deleteVolume(old)
		}
	}
}

// leftByFailover reports whether a copy has been outrun by one that lies where its standby was.
// Only its Volume bars it, until its node has heard of that.
func leftByFailover(l lineage.Lineage, c *lineage.Copy) bool {
	return c.Standing == lineage.Diverged && (c.Volume.Status.Role == v1alpha1.Diverged || slices.Contains(l.Outrun(), c) &&
		slices.ContainsFunc(l.Copies, func(other *lineage.Copy) bool {
			return other.Volume != nil && other.Volume.Spec.Role == v1alpha1.StandingBy && other.Node == l.Live.Node
		}))
}

func (r *recoverer) recoverSnapshot(s inventory.UnnamedSnapshot) {
	here := place(s.Spec.Location)
	if !s.Whole {
		r.Notef("Snapshot %s in %s was never finished. `stowage discard %[1]s` erases it.", s.Name, here)
		return
	}
	if at := slices.IndexFunc(r.in.Snapshots, func(snapshot *v1alpha1.Snapshot) bool { return snapshot.Name == s.Name }); at >= 0 {
		outdated := r.in.Snapshots[at]
		if pool := r.in.Pool(outdated.Spec.Node, outdated.Spec.Pool); r.in.Serving(pool) && pool.Status.ID == outdated.Spec.PoolID {
			r.Notef("Snapshot %s in %s is left alone: %s has it too.", s.Name, here, place(outdated.Spec.Location))
			return
		}
		r.Add(fmt.Sprintf("delete Snapshot %s, which names %s", outdated.Name, place(outdated.Spec.Location)), func(ctx context.Context) error {
			return plan.Delete(ctx, r.client.Snapshots(), outdated, metav1.DeleteOptions{})
		})
	}
	r.Add(fmt.Sprintf("create Snapshot %s of %s in %s", s.Name, claimText(s.Spec.Claim), here), func(ctx context.Context) error {
		_, err := r.client.Snapshots().Create(ctx, s.Snapshot, metav1.CreateOptions{})
		// A cloned disk has it too.
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
}

// noteBlindSpots says where there may be more than the plan has seen.
func (r *recoverer) noteBlindSpots() {
	for _, agent := range r.in.Agents {
		reported := slices.ContainsFunc(r.in.Pools, func(pool *v1alpha1.Pool) bool { return pool.Spec.Node == agent.Spec.NodeName })
		if !reported {
			r.Notef("Node %s has not reported its pools yet. Run this again once it has.", agent.Spec.NodeName)
		}
	}
	for _, pool := range r.in.Pools {
		switch {
		case !r.in.Serving(pool):
			r.Notef("Pool %s on %s is offline, so what it holds is not known.", pool.Spec.Name, pool.Spec.Node)
		case len(pool.Status.Unclaimed) >= v1alpha1.MaxUnclaimed:
			r.Notef("Pool %s on %s reports %d copies at a time. Run this again for the rest.", pool.Spec.Name, pool.Spec.Node, v1alpha1.MaxUnclaimed)
		}
	}
}
