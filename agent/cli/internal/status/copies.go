package status

import (
	"fmt"
	"slices"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/internal/lineage"
)

// checkCopies reports what the pools hold beside, or in place of, what the objects say.
func (f *findings) checkCopies() {
	told := map[string]bool{}
	for _, pool := range f.Pools {
		if trouble := f.CloneTrouble(pool); trouble != nil && !told[pool.Status.ID] {
			told[pool.Status.ID] = true
			f.add("pool "+pool.Name, "", trouble)
		}
	}
	for _, handle := range f.Handles() {
		l := f.Lineage(handle)
		for _, c := range l.Unnamed() {
			// A clone's copies are told of once it has its own ID.
			if c == l.Live || !told[c.PoolID] {
				f.add(poolObject(c.Location), c.Node, f.UnnamedTrouble(l, c))
			}
		}
		claim := "claim " + l.Copies[0].Storage.Claim.Namespace + "/" + l.Copies[0].Storage.Claim.Name
		if trouble := inventory.TakeOverTrouble(l); trouble != nil && !inventory.Overtaken(l) {
			if demand, _ := f.Demand(l.Find(l.TakingOver())); demand == lineage.Unwanted {
				trouble.Cure = "the claim has been deleted, so run `stowage discard " + l.TakingOver().Name + "`"
			}
			f.add(claim, "", trouble)
		} else if !slices.Contains(l.Unnamed(), l.Live) {
			f.add(claim, "", inventory.RecoveryTrouble(l))
		}
	}
	for _, s := range f.UnnamedSnapshots() {
		if !told[s.Spec.PoolID] {
			f.report(poolObject(s.Spec.Location), s.Spec.Node,
				fmt.Sprintf("no object names %s, a snapshot of claim %s/%s", s.Name, s.Spec.Claim.Namespace, s.Spec.Claim.Name), recoverOrDiscard(s.Name))
		}
	}
}

func poolObject(at v1alpha1.Location) string { return "pool " + v1alpha1.PoolName(at.Node, at.Pool) }

// outdated reports whether a Volume's troubles all come of its volume's needing `recover`.
func (f *findings) outdated(v *v1alpha1.Volume) bool { return f.Lineage(v.Spec.Handle).NeedsRecovery() }

// alone reports whether no other copy, and no command, is at work on a Volume's handle.
func (f *findings) alone(v *v1alpha1.Volume) bool {
	l := f.Lineage(v.Spec.Handle)
	return !lineage.TakesOver(v) && !slices.ContainsFunc(f.Copies(v.Spec.Handle), func(other *v1alpha1.Volume) bool {
		return other != v && !lineage.IsSetAside(other) && !inventory.Auxiliary(l, l.Find(other))
	})
}

func (f *findings) checkAlone(object string, l lineage.Lineage, c *lineage.Copy) {
	switch {
	case (c.Volume.Spec.Role == v1alpha1.Retired || c.Standing == lineage.Diverged) && l.Live == nil:
		if !f.dead(c.Location) {
			f.add(object, c.Node, f.OrphanTrouble(l, c))
		}
	case len(f.WithHandle(c.Handle)) == 0:
		f.report(object, c.Node, "no PersistentVolume names it", f.SpareCure(l, c))
	}
}
