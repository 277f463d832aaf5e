package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/adopt"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/client"
)

// Discard plans to erase storage that no claim has. A name is that of a copy that
// no object names, of a Volume, a Snapshot or a PersistentVolume, or of the
// original of an import. If node is set, only copies on it are meant.
func Discard(c *client.Set, in *inventory.Inventory, names []string, node string) (*plan.Plan, error) {
	p := &planner{client: c, in: in}
	found := strays(in)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if err := p.discard(name, node, found); err != nil {
			return nil, fmt.Errorf("cannot discard %s: %w", name, err)
		}
	}
	return &p.Plan, nil
}

func (p *planner) discard(name, node string, found []stray) error {
	pv := p.in.PersistentVolume(name)
	if adopt.Superseded(p.in, pv) {
		p.discardOriginal(pv)
		return nil
	}
	if pv != nil && class.Handle(pv) == "" {
		return errors.New("it is not Stowage's, nor the original of a finished import")
	}
	here := func(at v1alpha1.Location) bool { return node == "" || at.Node == node }
	var choices []func() error
	for _, s := range found {
		if s.name() == name && here(s.at) {
			choices = append(choices, func() error { return p.discardStray(s) })
		}
	}
	for _, v := range p.in.Volumes {
		// A PersistentVolume keeps its name when a move gives its Volume a new one.
		if (v.Name == name || v == p.in.Active(class.Handle(pv)) && len(choices) == 0) && here(v.Spec.Location) {
			choices = append(choices, func() error { return p.discardVolume(v) })
		}
	}
	for _, snapshot := range p.in.Snapshots {
		if snapshot.Name == name && here(snapshot.Spec.Location) {
			choices = append(choices, func() error { return p.discardSnapshot(snapshot) })
		}
	}
	switch len(choices) {
	case 0:
		return errors.New("no online pool holds anything of that name; `stowage status` lists what can be discarded")
	case 1:
		return choices[0]()
	default:
		return fmt.Errorf("%d copies have that name; choose one with --node", len(choices))
	}
}

func (p *planner) discardStray(s stray) error {
	if err := p.checkNoContent(s.Handle); err != nil {
		return err
	}
	if p.in.Active(s.Handle) == nil && s.Role == v1alpha1.Active {
		if err := p.release(s.Handle, s.Claim); err != nil {
			return err
		}
	}
	p.Add(eraseText(s.name(), s.at, s.Storage), func(ctx context.Context) error {
		if s.isSnapshot() {
			snapshot := s.snapshot()
			snapshot.Spec.Order = s.at.OrderTo(v1alpha1.Erase)
			created, err := p.client.Snapshots().Create(ctx, snapshot, metav1.CreateOptions{})
			if err != nil {
				return err
			}
			return p.awaitSnapshotErased(ctx, created)
		}
		// The object that carries the order must neither mount nor take a name that is in use.
		v := s.volume(v1alpha1.Retired)
		v.Name, v.Spec.Order = v.Name+".discard", s.at.OrderTo(v1alpha1.Erase)
		created, err := p.client.Volumes().Create(ctx, v, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		return plan.AwaitErased(ctx, p.client, created)
	})
	return nil
}

func (p *planner) discardVolume(v *v1alpha1.Volume) error {
	switch {
	case v.Labels[v1alpha1.MoveLabel] != "":
		return errors.New("it is being moved; cancel the move first")
	case !p.in.Serving(p.in.Pool(v.Spec.Node, v.Spec.Pool)):
		return fmt.Errorf("%s is offline; if it is gone for good, run `stowage forget`", place(v.Spec.Location))
	}
	if v.Spec.Role == v1alpha1.Active {
		if err := p.release(v.Spec.Handle, v.Spec.Claim); err != nil {
			return err
		}
	}
	p.Add(eraseText(v.Name, v.Spec.Location, v.Spec.Storage), func(ctx context.Context) error { return plan.Erase(ctx, p.client, v) })
	return nil
}

// release plans to delete a handle's PersistentVolumes, none of which may have a
// claim. They go before the data, and only if no claim has bound meanwhile.
func (p *planner) release(handle string, last v1alpha1.ClaimReference) error {
	pvs := p.in.WithHandle(handle)
	for _, claim := range p.in.Claims {
		bound := slices.ContainsFunc(pvs, func(pv *corev1.PersistentVolume) bool {
			return claim.Spec.VolumeName == pv.Name || p.in.ClaimOf(pv) == claim
		})
		if bound || len(pvs) == 0 && (claim.UID == last.UID || claim.Spec.VolumeName == handle) {
			return fmt.Errorf("it belongs to claim %s; delete the claim first", inventory.ClaimKey(claim))
		}
	}
	for _, pv := range pvs {
		p.deleteUnchanged(pv)
	}
	return nil
}

func (p *planner) checkNoContent(handle string) error {
	if content := p.in.SnapshotContents[handle]; content != "" {
		return fmt.Errorf("it belongs to VolumeSnapshotContent %s; delete that, or its VolumeSnapshot, first", content)
	}
	return nil
}

func (p *planner) deleteUnchanged(pv *corev1.PersistentVolume) {
	p.Add("delete PersistentVolume "+pv.Name, func(ctx context.Context) error {
		err := p.persistentVolumes().Delete(ctx, pv.Name, client.Unchanged(pv))
		if apierrors.IsConflict(err) {
			return errors.New("it has changed since the plan was made; run the command again")
		}
		return err
	})
}

func (p *planner) discardSnapshot(snapshot *v1alpha1.Snapshot) error {
	if err := p.checkNoContent(snapshot.Spec.Handle); err != nil {
		return err
	}
	if snapshot.Spec.CloneFor != nil && snapshot.Spec.Order == nil {
		return fmt.Errorf("%s is being cloned from it; it goes by itself", claimText(*snapshot.Spec.CloneFor))
	}
	p.Add(eraseText(snapshot.Name, snapshot.Spec.Location, snapshot.Spec.Storage), func(ctx context.Context) error {
		err := plan.Edit(ctx, p.client.Snapshots(), snapshot, func(snapshot *v1alpha1.Snapshot) error {
			snapshot.Spec.Order = snapshot.Spec.OrderTo(v1alpha1.Erase)
			return nil
		})
		if err != nil {
			return err
		}
		return p.awaitSnapshotErased(ctx, snapshot)
	})
	return nil
}

func (p *planner) awaitSnapshotErased(ctx context.Context, snapshot *v1alpha1.Snapshot) error {
	return plan.AwaitGone(ctx, p.client.Snapshots(), snapshot.Name, snapshot.UID, func(snapshot *v1alpha1.Snapshot) string {
		return plan.Erasure(snapshot.Spec.Location, snapshot.Status.Outcome)
	})
}

// discardOriginal hands a volume that was imported back to whoever made it.
// Stowage erases nothing outside its pools.
func (p *planner) discardOriginal(pv *corev1.PersistentVolume) {
	provisioner := pv.Annotations[storagehelpers.AnnDynamicallyProvisioned]
	if provisioner == "" {
		p.deleteUnchanged(pv)
		p.Notef("No provisioner made %s, so its files stay in %s until you remove them.", pv.Name, adopt.Path(pv))
		return
	}
	p.Add(fmt.Sprintf("set PersistentVolume %s to Delete, so that %s erases %s", pv.Name, provisioner, adopt.Path(pv)), func(ctx context.Context) error {
		return plan.Edit(ctx, p.persistentVolumes(), pv, func(pv *corev1.PersistentVolume) error {
			pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
			return nil
		})
	})
}

func eraseText(name string, at v1alpha1.Location, storage v1alpha1.Storage) string {
	return fmt.Sprintf("erase %s in %s for good (%s, last of %s)", name, place(at), &storage.Size, claimText(storage.Claim))
}
