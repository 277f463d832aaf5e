// Package takeover gives live claims a new copy without the consent of the one that they
// have, whose node may be dead. The new copy is filled at the next epoch while pods run.
// Then new pods are held back, the running ones stop, the old copy is set aside unerased,
// the new one is activated, and the claim is rebound. It does not know where the data
// comes from. All of its state is on the Volumes, so it can be interrupted and run again.
package takeover

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/makeup"
	"stowage.dev/stowage/agent/internal/placement"
	"stowage.dev/stowage/volume/claim"
)

// Present is what a bound claim has now.
type Present struct {
	Claim  *corev1.PersistentVolumeClaim
	Handle string
	Copies lineage.Lineage

	// pv is nil if the claim has lost it.
	pv *corev1.PersistentVolume
}

// Find returns what a claim has, or why no other copy may take over from that now.
func Find(c *placement.Cluster, pvc *corev1.PersistentVolumeClaim) (Present, error) {
	p := Present{Claim: pvc}
	if at := slices.IndexFunc(c.PersistentVolumes, func(pv *corev1.PersistentVolume) bool { return pv.Name == pvc.Spec.VolumeName }); at >= 0 {
		p.pv = c.PersistentVolumes[at]
		if p.Handle = class.Handle(p.pv); p.Handle == "" {
			return p, errors.New("its volume is another driver's; delete the claim, and restore it anew")
		}
		if err := claim.CheckClaimRef(p.pv, pvc); err != nil {
			return p, err
		}
	} else if at := slices.IndexFunc(c.Volumes, func(v *v1alpha1.Volume) bool { return v.Spec.Claim.UID == pvc.UID }); at >= 0 {
		p.Handle = c.Volumes[at].Spec.Handle
	} else {
		p.Handle = class.HandleFor(pvc.UID)
	}
	p.Copies = c.Lineage(p.Handle)
	switch l := p.Copies; {
	case inventory.Promoted(l) != nil && l.Live.Serves():
		return p, errors.New("it is failing over; wait for that")
	case l.TakingOver() != nil:
	case l.Salvaging() != nil:
		return p, errors.New("a salvage of its volume has begun; `stowage recover` finishes it")
	case l.Moving() && l.Live != nil && !l.Live.Reachable:
		return p, fmt.Errorf("it is being moved, which cannot end while its data on %s is out of reach; "+
			"if that is gone for good, run `stowage forget`, and then restore it without --in-place", l.Live.Node)
	case l.Moving():
		return p, fmt.Errorf("it is being moved; wait for that, or run `stowage move %s -n %s --cancel`", pvc.Name, pvc.Namespace)
	case l.NeedsRecovery() && l.Live.Reachable:
		return p, errors.New("its objects have lost track of its data; run `stowage recover` first")
	}
	return p, nil
}

func (p Present) checkNotOvertaken() error {
	if inventory.Overtaken(p.Copies) {
		return fmt.Errorf("the restore of %s is out of date, and its newest data is in a copy that no object names; run `stowage recover`", p)
	}
	return nil
}

// model returns the Volume that says most of what the claim's storage is like, or nil.
func (p Present) model() *v1alpha1.Volume {
	if v := p.Copies.Current(); v != nil {
		return v
	}
	for _, c := range p.Copies.Copies {
		if c.Volume != nil {
			return c.Volume
		}
	}
	return nil
}

// Storage returns the claim's storage and the name of its pool, which is empty if no Volume tells.
func (p Present) Storage() (storage v1alpha1.Storage, pool string) {
	if v := p.model(); v != nil {
		return makeup.Actual(v), v.Spec.Pool
	}
	return storage, ""
}

// nextEpoch is also later than a copy that only the PersistentVolume still tells of.
func (p Present) nextEpoch(after int64) int64 {
	if pv := cmp.Or(p.pv, lineage.TakeOverOf(p.Copies.TakingOver()).Saved); pv != nil {
		named, _ := claim.Epoch(pv)
		after = max(after, named)
	}
	return max(p.Copies.NextEpoch(), after+1)
}

func (p Present) String() string { return p.Claim.Namespace + "/" + p.Claim.Name }
