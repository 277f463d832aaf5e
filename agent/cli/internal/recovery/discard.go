package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/importing"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/rebind"
	"stowage.dev/stowage/agent/internal/snapshotapi"
)

// DiscardOptions narrow or widen what Discard may erase.
type DiscardOptions struct {
	// Node, if set, is where the copies are that are meant.
	Node string
	// OnlyCopy is the user's word that data which exists nowhere else may go.
	OnlyCopy bool
}

type discarder struct {
	planner
	DiscardOptions
}

// Discard plans to erase storage that no claim has. A name is that of a copy that
// no object names, of a Volume, a Snapshot or a PersistentVolume, of the
// original of an import, or of a content whose snapshot has gone.
func Discard(c *client.Set, in *inventory.Inventory, names []string, options DiscardOptions) (*plan.Plan, error) {
	d := &discarder{planner{client: c, in: in}, options}
	d.Final = true
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if err := d.discard(name); err != nil {
			return nil, fmt.Errorf("cannot discard %s: %w", name, err)
		}
	}
	return &d.Plan, nil
}

func (d *discarder) discard(name string) error {
	pv := d.in.PersistentVolume(name)
	if importing.Superseded(d.in, pv) && class.Handle(pv) == "" {
		d.discardOriginal(pv)
		return nil
	}
	if pv != nil && class.Handle(pv) == "" {
		return errors.New("it is not Stowage's, nor the original of a finished import")
	}
	here := func(at v1alpha1.Location) bool { return d.Node == "" || at.Node == d.Node }
	var choices []func() error
	l := d.in.Lineage(cmp.Or(class.Handle(pv), v1alpha1.HandleOf(name)))
	for _, c := range l.Copies {
		if c.Name() == name && here(c.Location) && (c.Volume != nil || c.Reachable) {
			choices = append(choices, func() error { return d.discardCopy(l, c) })
		}
	}
	if pv != nil && len(l.Copies) == 0 && d.in.ClaimOf(pv) == nil {
		d.discardEmpty(pv)
		return nil
	}
	// A PersistentVolume keeps its name when a move gives its Volume a new one.
	if len(choices) == 0 && pv != nil && l.Current() != nil && here(l.Live.Location) {
		return d.discardCopy(l, l.Live)
	}
	for _, snapshot := range d.in.Snapshots {
		if snapshot.Name == name && here(snapshot.Spec.Location) {
			choices = append(choices, func() error { return d.discardSnapshot(snapshot) })
		}
	}
	for _, s := range d.in.UnnamedSnapshots() {
		if s.Name == name && here(s.Spec.Location) {
			choices = append(choices, func() error { return d.discardUnnamedSnapshot(s.Snapshot) })
		}
	}
	for _, o := range d.in.Orphans {
		if o.Name == name {
			choices = append(choices, func() error { return d.discardOrphan(o) })
		}
	}
	switch len(choices) {
	case 0:
		return errors.New("no online pool holds anything of that name; `stowage status` lists what can be discarded")
	case 1:
		return choices[0]()
	default:
		return errSeveral(len(choices))
	}
}

func (d *discarder) discardCopy(l lineage.Lineage, c *lineage.Copy) error {
	demand, claim := d.in.Demand(c)
	switch {
	case c.Volume != nil && lineage.TakesOver(c.Volume) && demand == lineage.Wanted:
		return inventory.TakeOverTrouble(l).Err()
	case c == l.Live && slices.ContainsFunc(d.in.WithHandle(c.Handle), importing.Interrupted):
		return errors.New("it is the original of an import that has not finished; run `stowage import` again")
	// A move that has switched cannot be cancelled, and waits for ever for a copy that is missing.
	case c.Volume != nil && c.Volume.Labels[v1alpha1.MoveLabel] != "" && c.Standing != lineage.Leaving && (demand != lineage.Unwanted || !c.Missing()):
		return errors.New("it is being moved; cancel the move first")
	case l.Reused(c) && c.Standing != lineage.Leaving:
		return errors.New("another copy is being made of it, and it goes by itself")
	case !c.Reachable:
		return fmt.Errorf("%s is offline; if it is gone for good, run `stowage forget`", place(c.Location))
	}
	if err := d.checkErasable(l, c); err != nil {
		return err
	}
	if c.Standing == lineage.StandingBy && c.Volume != nil && demand == lineage.Wanted {
		d.Notef("%s is the standby of claim %s, which cannot fail over until another is whole. %s does without one.",
			c.Name(), inventory.ClaimKey(claim), inventory.StandbyCommand(claim.Namespace, claim.Name, "--remove"))
	}
	// They go before the data, and only if no claim has bound meanwhile.
	if c == l.Live {
		for _, pv := range d.in.WithHandle(c.Handle) {
			d.deleteUnchanged(pv)
		}
	}
	d.Add(eraseText(c.Name(), c.Location, c.Storage), func(ctx context.Context) error {
		if c.Volume != nil {
			return plan.Erase(ctx, d.client, c.Volume)
		}
		created, err := d.client.Volumes().Create(ctx, c.Eraser(), metav1.CreateOptions{})
		if err != nil {
			return err
		}
		return plan.AwaitErased(ctx, d.client, created)
	})
	return nil
}

// discardEmpty removes a PersistentVolume whose data no pool tells of.
func (d *discarder) discardEmpty(pv *corev1.PersistentVolume) {
	d.Add(fmt.Sprintf("delete PersistentVolume %s, and erase nothing", pv.Name), func(ctx context.Context) error {
		return rebind.Delete(ctx, d.client.Kube.CoreV1().PersistentVolumes(), pv)
	})
	d.Notef("No pool within reach holds its data. If that turns up, `stowage recover` brings it back.")
}

func (d *discarder) checkErasable(l lineage.Lineage, c *lineage.Copy) error {
	demand, claim := d.in.Demand(c)
	switch err := l.MayErase(c, demand); {
	case errors.Is(err, lineage.ErrNeeded) && l.NeedsRecovery():
		return fmt.Errorf("it belongs to claim %s, whose objects are out of date; run `stowage recover`", inventory.ClaimKey(claim))
	case errors.Is(err, lineage.ErrNeeded):
		return fmt.Errorf("it belongs to claim %s, which has no other whole copy within reach", inventory.ClaimKey(claim))
	case err != nil && !d.OnlyCopy:
		return fmt.Errorf("%w, and it was last of %s; if you are sure that nobody needs it, add --only-copy", err, claimText(c.Storage.Claim))
	case err != nil:
		d.Notef("%s: %v.", c.Name(), err)
	case c == l.Live && !slices.ContainsFunc(d.in.WithHandle(c.Handle), func(pv *corev1.PersistentVolume) bool { return importing.Copied(d.in, pv) }):
		d.Notef("%s: %v, and its claim was deleted.", c.Name(), lineage.ErrOnlyCopy)
	}
	return nil
}

func (p *planner) discardUnnamedSnapshot(snapshot *v1alpha1.Snapshot) error {
	at := snapshot.Spec.Location
	elsewhere := slices.ContainsFunc(p.in.Snapshots, func(s *v1alpha1.Snapshot) bool {
		return s.Name == snapshot.Name && s.Status.Reason == "" && p.in.Serving(p.in.Pool(s.Spec.Node, s.Spec.Pool))
	})
	if err := p.checkNoContent(at.Handle); err != nil && !elsewhere {
		return err
	}
	p.Add(eraseText(snapshot.Name, at, snapshot.Spec.Storage), func(ctx context.Context) error {
		snapshot.Name, snapshot.Spec.Order = snapshot.Name+".discard", at.OrderTo(v1alpha1.Erase)
		created, err := p.client.Snapshots().Create(ctx, snapshot, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		return p.awaitSnapshotErased(ctx, created)
	})
	return nil
}

func (p *planner) discardOrphan(o snapshotapi.Orphan) error {
	text := fmt.Sprintf("delete %sContent %s, so that the controller erases the data of %s/%s", o.Kind(), o.Name, o.Of.Namespace, o.Of.Name)
	p.Add(text, func(ctx context.Context) error {
		api, err := snapshotapi.New(p.client)
		if err != nil {
			return err
		}
		return api.Release(ctx, o)
	})
	return nil
}

func (p *planner) checkNoContent(handle string) error {
	if holder := p.in.Holder(handle); holder != "" {
		return fmt.Errorf("it belongs to %s; delete that first", holder)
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
	if !importing.Copied(p.in, pv) {
		p.Notef("%s: %v, for the volume that it was imported into has gone.", pv.Name, lineage.ErrOnlyCopy)
	}
	provisioner := pv.Annotations[storagehelpers.AnnDynamicallyProvisioned]
	if provisioner == "" {
		p.deleteUnchanged(pv)
		p.Notef("No provisioner made %s, so its files stay in %s until you remove them.", pv.Name, importing.Place(pv))
		return
	}
	if pv.Spec.CSI != nil {
		p.Notef("%s has to be running, and deletes %s when it is done. Some drivers erase a volume's snapshots with it, and some wait until they have gone.", provisioner, pv.Name)
	}
	p.Add(fmt.Sprintf("set PersistentVolume %s to Delete, so that %s erases %s", pv.Name, provisioner, importing.Place(pv)), func(ctx context.Context) error {
		return plan.Edit(ctx, p.persistentVolumes(), pv, func(pv *corev1.PersistentVolume) error {
			pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
			return nil
		})
	})
}

func eraseText(name string, at v1alpha1.Location, storage v1alpha1.Storage) string {
	return fmt.Sprintf("erase %s in %s for good (%s, last of %s)", name, place(at), &storage.Size, claimText(storage.Claim))
}
