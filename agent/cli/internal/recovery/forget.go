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
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/condition"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/rebind"
)

type forgetter struct {
	planner

	node, pool string
}

// Forget plans to delete every object that waits for a node, or for one of its
// pools if pool is set. It erases nothing: should the disk come back, Recover
// finds its volumes.
func Forget(c *client.Set, in *inventory.Inventory, node, pool string) (*plan.Plan, error) {
	f := &forgetter{planner: planner{client: c, in: in}, node: node, pool: pool}
	f.Final = true
	if err := f.checkGone(); err != nil {
		return nil, err
	}
	for _, handle := range in.Handles() {
		if err := f.forgetVolume(in.Lineage(handle)); err != nil {
			return nil, err
		}
	}
	for _, pv := range in.PersistentVolumes {
		if handle := class.Handle(pv); pool == "" && handle != "" && len(in.Copies(handle)) == 0 && rebind.OnNode(pv, node) {
			f.forgetBinding(pv)
		}
	}
	for _, snapshot := range in.Snapshots {
		if f.covers(snapshot.Spec.Node, snapshot.Spec.Pool) {
			f.forgetSnapshot(snapshot)
		}
	}
	// Pools go last: while anything names the old ID, the node takes no blank disk.
	for _, object := range in.Pools {
		if f.covers(object.Spec.Node, object.Spec.Name) {
			f.Add("delete Pool "+object.Name, func(ctx context.Context) error {
				return plan.Delete(ctx, c.Pools(), object, metav1.DeleteOptions{})
			})
		}
	}
	if len(f.Steps) == 0 {
		return nil, fmt.Errorf("nothing in Stowage names %s; `stowage status` lists the nodes and pools", f.subject())
	}
	if pool == "" && in.Node(node) != nil && !condition.NodeReady(in.Node(node)) {
		f.Notef("The Node object stays. `kubectl delete node %s` removes it.", node)
	}
	return &f.Plan, nil
}

func (f *forgetter) covers(node, pool string) bool {
	return node == f.node && (f.pool == "" || pool == f.pool)
}

func (f *forgetter) subject() string {
	if f.pool == "" {
		return "node " + f.node
	}
	return fmt.Sprintf("pool %s on %s", f.pool, f.node)
}

func (f *forgetter) checkGone() error {
	for _, pool := range f.in.Pools {
		if f.covers(pool.Spec.Node, pool.Spec.Name) && f.in.Serving(pool) {
			return fmt.Errorf("pool %s on %s is online, so it is not gone; empty it with `stowage drain`, or name a dead pool with --pool",
				pool.Spec.Name, f.node)
		}
	}
	return nil
}

func (f *forgetter) forgetVolume(l lineage.Lineage) error {
	gone := slices.DeleteFunc(slices.Clone(l.Copies), func(c *lineage.Copy) bool { return c.Volume == nil || !f.covers(c.Node, c.Pool) })
	if len(gone) == 0 {
		return nil
	}
	if l.NeedsRecovery() && l.Live.Reachable {
		return fmt.Errorf("the data of %s is not gone: it is in %s; run `stowage recover` first", claimText(l.Live.Storage.Claim), place(l.Live.Location))
	}
	if f.losesData(l) {
		if err := f.checkNoStandby(l); err != nil {
			return err
		}
		if l.Rebinding() {
			// The move could make it again after the claim has gone, perhaps with policy Delete.
			return fmt.Errorf("a move is replacing the PersistentVolume of %s; run this again once the controller has done that", claimText(gone[0].Storage.Claim))
		}
		for _, pv := range f.in.WithHandle(gone[0].Handle) {
			f.forgetBinding(pv)
		}
		f.forgetLostClaim(l, gone[0])
		for _, c := range l.Copies {
			if !f.covers(c.Node, c.Pool) && c.Standing != lineage.Leaving {
				f.Notef("%s in %s is kept. It holds %s. Afterwards %s takes it as it is.",
					c.Name(), place(c.Location), inventory.Describe(c), inventory.SalvageCommand(c))
			}
		}
	}
	for _, c := range gone {
		if c.Standing == lineage.StandingBy && l.Live.Serves() {
			f.Notef("%s is only the standby of %s, which loses nothing, and gets another where there is room.", c.Name(), claimText(c.Storage.Claim))
		}
		f.forgetCopy(c.Volume)
	}
	return nil
}

// checkNoStandby refuses to give up a claim whose data a standby still has.
func (f *forgetter) checkNoStandby(l lineage.Lineage) error {
	for _, c := range l.Standbys() {
		demand, claim := f.in.Demand(c)
		if demand != lineage.Wanted || c.Round() == nil || f.covers(c.Node, c.Pool) {
			continue
		}
		cure := fmt.Sprintf("run %s first; if that cannot be, %s takes the standby as it is",
			inventory.FailoverCommand(claim.Namespace, claim.Name), inventory.SalvageCommand(c))
		if !c.Reachable {
			cure = fmt.Sprintf("bring that back and run %s, or if it is gone too, forget it first", inventory.FailoverCommand(claim.Namespace, claim.Name))
		}
		return fmt.Errorf("the data of claim %s is not gone: it has a whole standby in %s; %s", inventory.ClaimKey(claim), place(c.Location), cure)
	}
	return nil
}

// losesData reports whether a volume's newest data goes with what is forgotten.
func (f *forgetter) losesData(l lineage.Lineage) bool {
	if v := l.TakingOver(); v != nil && !f.covers(v.Spec.Node, v.Spec.Pool) {
		// The claim is about to have other data, and must stay for that.
		return false
	}
	if l.Live != nil {
		return f.covers(l.Live.Node, l.Live.Pool) && l.Heir() == nil
	}
	// A retired copy and a standby both tell of a newer one elsewhere.
	return !slices.ContainsFunc(l.Copies, func(c *lineage.Copy) bool {
		return !f.covers(c.Node, c.Pool) || c.Standing == lineage.Superseded || c.Standing == lineage.StandingBy
	})
}

func (f *forgetter) forgetCopy(v *v1alpha1.Volume) {
	if claim := f.in.Claimant(v.Spec.Claim); claim != nil && claim.Spec.VolumeName == "" {
		f.Add(fmt.Sprintf("let claim %s choose another node", inventory.ClaimKey(claim)), func(ctx context.Context) error {
			return plan.Edit(ctx, f.claims(claim), claim, func(claim *corev1.PersistentVolumeClaim) error {
				delete(claim.Annotations, storagehelpers.AnnSelectedNode)
				return nil
			})
		})
	}
	f.deleteVolume(v)
}

// forgetBinding deletes a PersistentVolume with its claim and the claim's pods.
func (f *forgetter) forgetBinding(pv *corev1.PersistentVolume) {
	if claim := f.in.ClaimOf(pv); claim != nil {
		f.forgetClaim(claim, pv.Spec.Capacity.Storage(), func(ctx context.Context) error { return plan.Retain(ctx, f.persistentVolumes(), pv) })
	}
	f.Add(fmt.Sprintf("delete PersistentVolume %s, and erase nothing", pv.Name), func(ctx context.Context) error {
		return plan.Await(ctx, func(ctx context.Context) (string, error) {
			pvs := f.client.Kube.CoreV1().PersistentVolumes()
			live, err := client.Lookup(ctx, pvs.Get, pv.Name)
			// A move that is being undone may have made it again.
			if live == nil || class.Handle(live) != class.Handle(pv) {
				return "", err
			}
			if err := rebind.Delete(ctx, pvs, live); err != nil && !apierrors.IsConflict(err) {
				return "", err
			}
			return plan.Finalizers(live), nil
		})
	})
}

// forgetLostClaim deletes a claim that has no PersistentVolume, as when a command was killed while it
// replaced that. A failover makes it again, perhaps with policy Delete, so its claim stays.
func (f *forgetter) forgetLostClaim(l lineage.Lineage, c *lineage.Copy) {
	_, claim := f.in.Demand(c)
	if claim == nil || claim.Spec.VolumeName == "" || f.in.PersistentVolume(claim.Spec.VolumeName) != nil || len(f.in.WithHandle(c.Handle)) > 0 ||
		inventory.Promoted(l) != nil {
		return
	}
	f.forgetClaim(claim, &c.Storage.Size, func(ctx context.Context) error {
		pv, err := client.Lookup(ctx, f.client.Kube.CoreV1().PersistentVolumes().Get, claim.Spec.VolumeName)
		if pv != nil {
			return errors.New("it has got a PersistentVolume since the plan was made; run the command again")
		}
		return err
	})
}

// forgetClaim deletes a claim and its pods, once disarm has seen to it that this erases nothing.
func (f *forgetter) forgetClaim(claim *corev1.PersistentVolumeClaim, size fmt.Stringer, disarm func(context.Context) error) {
	// The claim goes before its pods, or a StatefulSet would hand it to the next one.
	f.Add(fmt.Sprintf("delete claim %s, giving up its %s of data", inventory.ClaimKey(claim), size), func(ctx context.Context) error {
		if err := disarm(ctx); err != nil {
			return err
		}
		return plan.Delete(ctx, f.claims(claim), claim, metav1.DeleteOptions{})
	})
	for _, pod := range f.in.PodsNaming(claim) {
		f.forgetPod(pod)
	}
}

func (f *forgetter) forgetPod(pod *corev1.Pod) {
	var options metav1.DeleteOptions
	if !condition.NodeReady(f.in.Node(pod.Spec.NodeName)) {
		// No kubelet is left to confirm that the pod has stopped.
		options.GracePeriodSeconds = new(int64(0))
	}
	f.deletePod(pod, "", options)
}

func (f *forgetter) forgetSnapshot(snapshot *v1alpha1.Snapshot) {
	f.Add("delete Snapshot "+snapshot.Name, func(ctx context.Context) error {
		return plan.Delete(ctx, f.client.Snapshots(), snapshot, metav1.DeleteOptions{})
	})
	if content := f.in.SnapshotContents[snapshot.Spec.Handle]; content != nil {
		f.Notef("%s can no longer be restored. Delete it.", inventory.ContentName(content))
	}
}
