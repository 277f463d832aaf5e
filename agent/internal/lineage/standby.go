package lineage

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

// spareAnnotation is on a retired copy that its move has left to become the standby.
const spareAnnotation = v1alpha1.Driver + "/spare"

// LeaveSpare keeps a retired copy for the next standby.
func LeaveSpare(v *v1alpha1.Volume) {
	metav1.SetMetaDataAnnotation(&v.ObjectMeta, spareAnnotation, "true")
}

// Spare reports whether LeaveSpare has kept the copy.
func (c *Copy) Spare() bool {
	return c.Standing == Superseded && c.Volume != nil && metav1.HasAnnotation(c.Volume.ObjectMeta, spareAnnotation)
}

// Standbys returns the copies that stand by, newest first.
func (l Lineage) Standbys() []*Copy {
	return l.where(func(c *Copy) bool { return c.Standing == StandingBy })
}

// Round returns what a standby holds, or nil unless that is one whole instant.
func (c *Copy) Round() *v1alpha1.RoundStatus {
	if c.Volume == nil || !c.Whole {
		return nil
	}
	return c.Volume.Status.Round
}

// Reused reports whether another copy is taking this one's data.
func (l Lineage) Reused(c *Copy) bool {
	return l.first(func(other *Copy) bool {
		v := other.Volume
		return v != nil && other.Standing != Leaving && v.Spec.Reuses != nil && *v.Spec.Reuses == c.Epoch && other.Node == c.Node && other.Pool == c.Pool
	}) != nil
}

// LeftBehind returns the diverged copies whose data no other is taking, newest first.
func (l Lineage) LeftBehind() []*Copy {
	return l.where(func(c *Copy) bool { return c.Standing == Diverged && !l.Reused(c) })
}

// Promote returns the Volume that makes a standby the copy that pods mount. It has a new epoch,
// since the volume may have moved on while the standby kept its own.
func (l Lineage) Promote(standby *Copy) *v1alpha1.Volume {
	v := l.Next(standby.Location)
	v.Spec.Storage, v.Spec.Reuses = standby.Storage, &standby.Epoch
	Activate(v)
	return v
}

// Outrun returns the copies whose objects would still let pods mount them, though a later one has taken over.
func (l Lineage) Outrun() []*Copy {
	return l.where(func(c *Copy) bool {
		return c.Standing == Diverged && c.Volume != nil && c.Volume.Spec.Role == v1alpha1.Active &&
			l.Live != nil && l.Live.Epoch > c.Epoch && l.Live.Whole && l.Live.activeOnDisk()
	})
}

// Well reports whether the live copy is within reach, and its node knows of no harm to its
// data. A full disk, or a quota that does not hold, is none.
func (l Lineage) Well() bool {
	v := l.Current()
	if v == nil || !l.Live.Serves() {
		return false
	}
	health := meta.FindStatusCondition(v.Status.Conditions, v1alpha1.ConditionHealthy)
	return health == nil || health.Status != metav1.ConditionFalse || health.Reason == v1alpha1.ReasonNoSpace || health.Reason == v1alpha1.ReasonUnsupported
}

// FailOver returns the standby that each of some volumes would fail over to, all on one node,
// or why they may not.
func FailOver(group []Lineage) ([]*Copy, error) {
	for _, l := range group {
		switch {
		case l.Current() == nil:
			return nil, errors.New("no copy is known to be the live one; see 'stowage status'")
		case l.Moving():
			return nil, fmt.Errorf("claim %s is being moved or restored; cancel that first", l.Live.Storage.Claim.Name)
		}
	}
	if !slices.ContainsFunc(group, func(l Lineage) bool { return !l.Well() }) {
		return nil, fmt.Errorf("node %s and its copy are well; 'stowage move' loses nothing", group[0].Live.Node)
	}
	var best []*Copy
	lacking := group[0]
	for _, first := range group[0].Standbys() {
		var found []*Copy
		for _, l := range group {
			c := l.first(func(c *Copy) bool {
				return c.Standing == StandingBy && c.Node == first.Node && c.Reachable && c.Round() != nil
			})
			if c == nil {
				lacking = l
				break
			}
			found = append(found, c)
		}
		if len(found) == len(group) && (best == nil || found[0].Round().Instant.After(best[0].Round().Instant.Time)) {
			best = found
		}
	}
	if best == nil {
		return nil, fmt.Errorf("claim %s has no whole standby within reach", cmp.Or(lacking.Live.Storage.Claim.Name, lacking.Live.Handle))
	}
	return best, nil
}

// Apart reports whether two volumes have come to rest on different nodes, and so share no
// standby and no failover. One that is failing over counts as being where it started.
func Apart(a, b Lineage) bool {
	if a.Moving() {
		a, b = b, a
	}
	if a.Current() == nil || a.Moving() {
		return false
	}
	if !b.Moving() {
		return b.Current() != nil && a.Live.Node != b.Live.Node
	}
	promoted := b.TakingOver()
	if run := TakeOverOf(promoted).Run; run == "" || run == TakeOverOf(a.Current()).Run {
		return false
	}
	var old *Copy
	for _, c := range b.Copies {
		served := c.Volume != nil && (c.Volume.Spec.Role == v1alpha1.Active || IsSetAside(c.Volume))
		if served && c.Epoch < promoted.Spec.Epoch && (old == nil || c.Epoch > old.Epoch) {
			old = c
		}
	}
	if old == nil {
		// Wherever the failover started, a volume that is at its end already has no part in it.
		return a.Live.Node == promoted.Spec.Node
	}
	return old.Node != a.Live.Node
}
