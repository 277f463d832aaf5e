package recovery

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/client"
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
	found := map[string][]stray{}
	for _, v := range in.Volumes {
		if r.wants(v.Spec.Claim) {
			found[v.Spec.Handle] = nil
		}
	}
	for _, s := range strays(in) {
		switch {
		case !r.wants(s.Claim):
		case s.isSnapshot():
			r.recoverSnapshot(s)
		default:
			found[s.Handle] = append(found[s.Handle], s)
		}
	}
	for _, handle := range slices.Sorted(maps.Keys(found)) {
		r.recoverVolume(handle, found[handle])
	}
	r.recoverClaims()
	r.noteBlindSpots()
	return &r.Plan
}

func (r *recoverer) wants(claim v1alpha1.ClaimReference) bool {
	return r.Namespace == "" || r.Namespace == claim.Namespace
}

func (r *recoverer) recoverVolume(handle string, copies []stray) {
	current, best := r.in.Active(handle), newest(copies)
	busy := slices.ContainsFunc(r.in.Copies(handle), inFlux)
	if best != nil && (busy || current != nil && !r.supersedes(*best, current)) {
		best = nil
	}
	for _, c := range copies {
		if best == nil || c.at != best.at {
			r.Notef("%s in %s is left alone: %s. `stowage discard %s --node %s` erases it.", c.name(), place(c.at), whyLeft(c), c.name(), c.at.Node)
		}
	}
	switch {
	case best != nil:
		r.rebuild(*best, current)
	case current != nil && !busy:
		r.recoverPersistentVolume(current)
	}
}

// inFlux reports whether the controller is at work on a Volume: making, moving or erasing it.
func inFlux(v *v1alpha1.Volume) bool {
	return !v1alpha1.IsEstablished(v) || v.Spec.Order != nil || v.Labels[v1alpha1.MoveLabel] != ""
}

// supersedes reports whether a copy on disk should take the place of the one that
// a Volume names: it is newer, or it is the same one and its disk has moved.
func (r *recoverer) supersedes(s stray, v *v1alpha1.Volume) bool {
	if s.Epoch != v.Spec.Epoch {
		return s.Epoch > v.Spec.Epoch
	}
	pool := r.in.Pool(v.Spec.Node, v.Spec.Pool)
	return !r.in.Serving(pool) || pool.Status.ID != v.Spec.PoolID || v.Status.Reason == v1alpha1.ReasonMissing
}

func whyLeft(s stray) string {
	switch {
	case !s.Whole || s.Role == v1alpha1.Incoming:
		return "it was never finished"
	case s.Role == v1alpha1.Retired:
		return "a move has replaced it"
	default:
		return "another copy is newer, or is in use on a node that is still ready"
	}
}

func (r *recoverer) rebuild(s stray, outdated *v1alpha1.Volume) {
	v := s.volume(v1alpha1.Active)
	for _, pv := range r.in.WithHandle(s.Handle) {
		if ref := pv.Spec.ClaimRef; ref != nil {
			v.Spec.Claim = v1alpha1.ClaimReference{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}
		}
	}
	// This comes first: with a Volume to order, the controller would erase a released volume.
	r.disarm(v)
	if outdated != nil {
		r.Add(fmt.Sprintf("delete Volume %s, which names %s", outdated.Name, place(outdated.Spec.Location)), func(ctx context.Context) error {
			return plan.Delete(ctx, r.client.Volumes(), outdated, metav1.DeleteOptions{})
		})
	}
	r.Add(fmt.Sprintf("create Volume %s for %s in %s", v.Name, &v.Spec.Size, place(s.at)), func(ctx context.Context) error {
		_, err := r.client.Volumes().Create(ctx, v, metav1.CreateOptions{})
		return err
	})
	r.recoverPersistentVolume(v)
}

func (r *recoverer) recoverSnapshot(s stray) {
	at := slices.IndexFunc(r.in.Snapshots, func(snapshot *v1alpha1.Snapshot) bool { return snapshot.Name == s.name() })
	if !s.Whole {
		r.Notef("Snapshot %s in %s was never finished. `stowage discard %[1]s` erases it.", s.name(), place(s.at))
		return
	}
	if at >= 0 {
		outdated := r.in.Snapshots[at]
		if pool := r.in.Pool(outdated.Spec.Node, outdated.Spec.Pool); r.in.Serving(pool) && pool.Status.ID == outdated.Spec.PoolID {
			r.Notef("Snapshot %s in %s is left alone: %s has it too.", s.name(), place(s.at), place(outdated.Spec.Location))
			return
		}
		r.Add(fmt.Sprintf("delete Snapshot %s, which names %s", outdated.Name, place(outdated.Spec.Location)), func(ctx context.Context) error {
			return plan.Delete(ctx, r.client.Snapshots(), outdated, metav1.DeleteOptions{})
		})
	}
	r.Add(fmt.Sprintf("create Snapshot %s of %s in %s", s.name(), claimText(s.Claim), place(s.at)), func(ctx context.Context) error {
		_, err := r.client.Snapshots().Create(ctx, s.snapshot(), metav1.CreateOptions{})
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
