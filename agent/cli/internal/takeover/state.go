package takeover

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/rebind"
)

// state is all that a decision for one group rests on.
type state struct {
	parts         []*part
	evict, cancel bool
	// dead holds the nodes, among those of the pods, that are not ready.
	dead map[string]bool
}

// A part is one claim of a group. Any of its objects may be missing.
type part struct {
	name   string
	target *v1alpha1.Volume
	copies lineage.Lineage
	claim  *corev1.PersistentVolumeClaim
	pv     *corev1.PersistentVolume
	// pods are those on a node that use the claim and have not ended.
	pods []*corev1.Pod
}

func (p *part) binding() rebind.State {
	return rebind.State{PersistentVolume: p.pv, Saved: lineage.TakeOverOf(p.target).Saved, Claim: p.claim}
}

// before returns the binding that the claim has had so far, if it has a PersistentVolume.
func (p *part) before() (rebind.Binding, bool) {
	pv := cmp.Or(p.pv, p.binding().Saved)
	if pv == nil {
		return rebind.Binding{}, false
	}
	if b := rebind.Of(pv); b.Node != "" {
		return b, true
	}
	// One that was written by hand may name no node.
	return rebind.To(cmp.Or(p.copies.Live, p.copies.Find(p.target)).Location), true
}

// others returns the copies, besides the target, that have an object with no order.
func (p *part) others() []*lineage.Copy {
	return slices.DeleteFunc(slices.Clone(p.copies.Copies), func(c *lineage.Copy) bool {
		return c.Volume == nil || c.Volume == p.target || c.Volume.Spec.Order != nil
	})
}

// switched reports whether there is no way back from a target. After an etcd restore only the disks may know.
func switched(target *v1alpha1.Volume, l lineage.Lineage) bool {
	if target.Spec.Role != v1alpha1.Incoming || target.Status.Role == v1alpha1.Active {
		return true
	}
	return l.Live == nil && slices.ContainsFunc(l.Copies, func(c *lineage.Copy) bool {
		return c.Volume != nil && (lineage.IsSetAside(c.Volume) || c.Standing == lineage.Diverged && c.Volume.Status.Role == v1alpha1.Diverged)
	})
}

func (p *part) switched() bool { return p.target != nil && switched(p.target, p.copies) }
