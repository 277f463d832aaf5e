package move

import (
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/rebind"
)

// A binding is one that a move wants, and the Volume whose mark has the saved
// PersistentVolume meanwhile.
type binding struct {
	rebind.Binding

	savedOn *v1alpha1.Volume
}

func openAt(v *v1alpha1.Volume) binding { return binding{rebind.To(v.Spec.Location), v} }

func heldAt(v *v1alpha1.Volume) binding {
	b := openAt(v)
	b.Held = true
	return b
}

// backAtSource is for a target whose source has no Volume any more.
func backAtSource(target *v1alpha1.Volume) binding {
	if target.Spec.Source.Kind == v1alpha1.FromSnapshot {
		return binding{rebind.Binding{Node: target.Spec.Node, Epoch: lineage.MarkOf(target).From}, target}
	}
	return binding{rebind.Binding{Node: target.Spec.Source.Node, Epoch: target.Spec.Source.Epoch}, target}
}

func (b binding) state(p *part) rebind.State {
	s := rebind.State{PersistentVolume: p.pv, Saved: lineage.MarkOf(b.savedOn).Saved}
	if p.claimed() {
		s.Claim = p.claim
	}
	return s
}

func (b binding) next(p *part) action { return action(b.Next(b.state(p))) }

// bound reports whether Kubernetes has taken in the PersistentVolume, or there
// is no claim left for it to do so for.
func (p *part) bound() bool {
	return !p.claimed() || p.pv != nil && p.pv.Status.Phase == corev1.VolumeBound && p.claim.Status.Phase == corev1.ClaimBound
}
