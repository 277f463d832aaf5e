package status

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/backups"
	"stowage.dev/stowage/agent/cli/internal/importing"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/rebind"
	"stowage.dev/stowage/agent/kube/claimlock"
	"stowage.dev/stowage/volume"
)

// patience is how long a claim may be pending, or terminating, before that is worth telling.
const patience = time.Minute

type findings struct {
	*inventory.Inventory

	items     []Item
	unchecked []string
	// explained holds the operations whose failures an item has given the cause of.
	explained map[operation]bool
	saved     map[types.NamespacedName]backups.Catalogue
	now       time.Time
}

func (f *findings) add(object, node string, trouble *inventory.Trouble) {
	if trouble != nil {
		f.items = append(f.items, Item{Object: object, Node: node, Trouble: *trouble})
	}
}

func (f *findings) report(object, node, problem, cure string) {
	f.add(object, node, &inventory.Trouble{Problem: problem, Cure: cure})
}

func examine(in *inventory.Inventory, now time.Time) *findings {
	f := &findings{Inventory: in, items: []Item{}, explained: map[operation]bool{}, saved: backups.Of(in).ByClaim(), now: now}
	for _, err := range in.Unread {
		f.unchecked = append(f.unchecked, err.Error())
	}
	f.add("controller", "", in.ControllerTrouble())
	if len(in.Agents) == 0 {
		f.report("agents", "", "no node has a stowage-node pod",
			"install Stowage, or see the events of the DaemonSet stowage-node and its namespace's Pod Security label")
	}
	for _, node := range storageNodes(in) {
		f.checkNode(node)
	}
	f.checkCopies()
	for _, v := range in.Volumes {
		if !f.outdated(v) {
			f.checkVolume(v)
		}
	}
	f.checkSnapshots()
	f.checkStandbys()
	f.checkBackups()
	for _, s := range in.Schedules {
		if trouble := s.Trouble(); trouble != "" {
			f.add("schedule "+s.Namespace+"/"+s.Name, "", inventory.Told(trouble, "mend that, or set spec.suspend"))
		}
	}
	for _, pv := range in.PersistentVolumes {
		f.checkPersistentVolume(pv)
	}
	for _, claim := range in.Claims {
		f.checkClaim(claim)
	}
	for _, failed := range in.FailedMounts {
		f.checkMounts(failed)
	}
	for _, pod := range f.Unscheduled {
		f.checkOneNode(pod)
	}
	f.checkReadings()
	return f
}

func (f *findings) checkVolume(v *v1alpha1.Volume) {
	object, node := fmt.Sprintf("volume %s (claim %s/%s)", v.Name, v.Spec.Claim.Namespace, v.Spec.Claim.Name), v.Spec.Node
	l := f.Lineage(v.Spec.Handle)
	if inventory.Auxiliary(l, l.Find(v)) {
		f.checkAuxiliary(l, l.Find(v))
		return
	}
	if lineage.IsSetAside(v) {
		if !f.dead(v.Spec.Location) && l.TakingOver() == nil {
			f.add(object, node, f.SetAsideTrouble(l, l.Find(v)))
		}
		return
	}
	if !f.dead(v.Spec.Location) {
		f.checkHealth(object, v)
	}
	if claim := importing.Unfinished(v); claim != "" {
		f.checkImport(object, v, claim)
	} else if v1alpha1.IsEstablished(v) && v.Spec.Order == nil && f.alone(v) {
		f.checkAlone(object, l, l.Find(v))
	}
}

func (f *findings) checkHealth(object string, v *v1alpha1.Volume) {
	node, unhealthy := v.Spec.Node, f.VolumeTrouble(v)
	if l := f.Lineage(v.Spec.Handle); v == l.Current() {
		f.add(object, node, inventory.OrFailOver(unhealthy, l, f.now))
	} else {
		f.add(object, node, unhealthy)
	}
	if room := f.RoomTrouble(v); room != nil && (unhealthy == nil || *room != *unhealthy) {
		f.add(object, node, room)
	}
	if v.Status.Limit == string(volume.LimitNotEnforced) {
		f.report(object, node, "its size is not enforced: the pool has no project quotas",
			"make the claim again in a class with the image backend, or in a pool that is mounted with prjquota")
	}
	if growth := f.GrowthTrouble(v, f.Claim(v.Spec.Claim.Namespace, v.Spec.Claim.Name)); growth != nil && v.Spec.Role == v1alpha1.Active {
		f.explained[operation{node, "grow"}] = true
		f.add(object, node, growth)
	}
}

func (f *findings) checkPersistentVolume(pv *corev1.PersistentVolume) {
	object, handle := "persistentvolume "+pv.Name, class.Handle(pv)
	switch retained := pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain; {
	case importing.Superseded(f.Inventory, pv):
		f.report(object, "", "it is the original of an imported claim, and still holds its files",
			fmt.Sprintf("once you trust the copy, run `stowage discard %s`", pv.Name))
	case importing.Interrupted(pv):
		f.checkOriginal(pv)
	case f.misbound(pv):
		v := f.Active(handle)
		f.report(object, v.Spec.Node, fmt.Sprintf("it does not let pods have %s on %s, the volume of claim %s", v.Name, v.Spec.Node, inventory.ClaimKey(f.ClaimOf(pv))),
			"unless a command is still running, run `stowage recover`")
	case handle == "" || pv.DeletionTimestamp != nil:
	case len(f.Lineage(handle).Copies) == 0:
		giveUp := fmt.Sprintf("run `stowage discard %s`, which erases nothing", pv.Name)
		if f.ClaimOf(pv) != nil {
			giveUp = "restore its claim from a backup, or delete the claim"
		}
		f.report(object, "", "it has no Volume object, and no pool within reach holds its data",
			"once its disk is back, run `stowage recover`; if that is gone for good, "+giveUp)
	case len(f.Copies(handle)) == 0:
		f.report(object, "", "it has no Volume object", "run `stowage recover`")
	case pv.Status.Phase == corev1.VolumeReleased && retained && !f.Lineage(handle).NeedsRecovery():
		f.report(object, cmp.Or(f.Active(handle), f.Copies(handle)[0]).Spec.Node, "its claim is gone, and it still holds "+pv.Spec.Capacity.Storage().String(),
			fmt.Sprintf("clear its claimRef to use it again, or run `stowage discard %s`", pv.Name))
	case pv.Status.Phase == corev1.VolumeAvailable && pv.Spec.ClaimRef != nil && f.now.Sub(pv.CreationTimestamp.Time) > patience:
		f.checkReserved(object, pv)
	}
}

// checkReserved reports a PersistentVolume that waits by name, as `recover` leaves it, for a claim that does not come.
func (f *findings) checkReserved(object string, pv *corev1.PersistentVolume) {
	l, ref := f.Lineage(class.Handle(pv)), pv.Spec.ClaimRef
	v := l.Current()
	if v == nil || l.Moving() || l.NeedsRecovery() || f.dead(v.Spec.Location) || importing.Unfinished(v) != "" {
		return
	}
	problem := fmt.Sprintf("it holds %s for claim %s/%s, which ", pv.Spec.Capacity.Storage(), ref.Namespace, ref.Name)
	switch claim := f.Claim(ref.Namespace, ref.Name); {
	case claim == nil:
		f.report(object, v.Spec.Node, problem+"does not exist", fmt.Sprintf("create the claim, or run `stowage recover --claims -n %s`", ref.Namespace))
	case claim.Spec.VolumeName != "" && claim.Spec.VolumeName != pv.Name:
		f.report(object, v.Spec.Node, problem+"has volume "+claim.Spec.VolumeName, "to get this one back, make the claim again with it as its spec.volumeName")
	}
}

// misbound reports whether a claim's PersistentVolume is held, half replaced or of another copy,
// and nothing is under way that would mend that.
func (f *findings) misbound(pv *corev1.PersistentVolume) bool {
	l := f.Lineage(class.Handle(pv))
	v := l.Current()
	if v == nil || l.Moving() || l.NeedsRecovery() || f.dead(v.Spec.Location) || f.ClaimOf(pv) == nil {
		return false
	}
	// One that was written by hand may name no node, and mounts all the same.
	return rebind.Of(pv).Node != "" && !rebind.To(v.Spec.Location).Suits(pv)
}

func (f *findings) checkClaim(claim *corev1.PersistentVolumeClaim) {
	stuck := claim.Status.Phase != corev1.ClaimBound && f.now.Sub(claim.CreationTimestamp.Time) > patience
	ours := claim.Annotations[storagehelpers.AnnStorageProvisioner] == v1alpha1.Driver || claim.Annotations[claimlock.Annotation] != ""
	state := string(claim.Status.Phase)
	if deleted := claim.DeletionTimestamp; deleted != nil {
		stuck, state = f.now.Sub(deleted.Time) > patience, "Terminating"
	}
	if stuck && (ours || class.Handle(f.PersistentVolume(claim.Spec.VolumeName)) != "") {
		f.report("claim "+inventory.ClaimKey(claim).String(), "", "it is "+state,
			fmt.Sprintf("run `stowage explain pvc/%s -n %s`", claim.Name, claim.Namespace))
	}
}

func recoverOrDiscard(name string) string {
	return fmt.Sprintf("run `stowage recover` to get it back, or `stowage discard %s` to erase it", name)
}
