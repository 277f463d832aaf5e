package files

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/condition"
	"stowage.dev/stowage/agent/internal/reading"
	"stowage.dev/stowage/agent/internal/snapshotapi"
)

// A source is what a Place turns out to be.
type source struct {
	uid types.UID
	// claim names the one that is read, or that the snapshot or the backup was taken of.
	claim string
	// from, class and size are for the temporary claim. from is nil if there is none.
	from  *corev1.TypedObjectReference
	class string
	size  resource.Quantity
	// users are the claim's own pods that have not ended.
	users []*corev1.Pod
}

func (r *Reading) find(ctx context.Context) (s source, err error) {
	if r.in, err = inventory.Load(ctx, r.Client, inventory.Claims(r.Namespace), inventory.Pods(r.Namespace)); err != nil {
		return s, err
	}
	switch r.Place.Kind {
	case Snapshot:
		s, err = r.findSnapshot(ctx)
	case Backup:
		s, err = r.findBackup(ctx)
	default:
		s, err = r.findClaim()
	}
	s.class, s.users = cmp.Or(r.Class, s.class), r.usersOf(s.claim)
	return s, err
}

func (r *Reading) usersOf(name string) []*corev1.Pod {
	claim := r.in.Claim(r.Namespace, name)
	if claim == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.in.PodsNaming(claim)), func(pod *corev1.Pod) bool { return condition.PodEnded(pod) || reading.Pod(pod) })
}

func (r *Reading) findClaim() (source, error) {
	claim := r.in.Claim(r.Namespace, r.Place.Name)
	if claim == nil {
		return source{}, r.missing("claim list")
	}
	switch users := r.usersOf(claim.Name); {
	case claim.DeletionTimestamp != nil:
		return source{}, fmt.Errorf("%s is being deleted, so no new pod can mount it; read a snapshot or a backup of it", r.Place)
	case claim.Status.Phase != corev1.ClaimBound:
		return source{}, fmt.Errorf("%s is not bound to a volume, so it has no files; `stowage explain pvc/%s` says why", r.Place, claim.Name)
	case len(users) > 0 && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod):
		return source{}, fmt.Errorf("%s is ReadWriteOncePod, and pod %s has it; take a snapshot with `stowage snapshot %s`, and read that",
			r.Place, users[0].Name, claim.Name)
	}
	return source{uid: claim.UID, claim: claim.Name}, r.checkMode(ptr.Deref(claim.Spec.VolumeMode, ""))
}

func (r *Reading) findBackup(ctx context.Context) (source, error) {
	b, err := client.Lookup(ctx, r.Client.Backups(r.Namespace).Get, r.Place.Name)
	switch {
	case err != nil:
		return source{}, err
	case b == nil:
		return source{}, r.missing("backup list")
	case b.Status.Phase != v1alpha1.BackupReady:
		return source{}, fmt.Errorf("%s is not ready to read: %s", r.Place, cmp.Or(b.Status.Message, "it is being made or erased"))
	}
	member, err := choose(r, b.Status.Claims, func(c v1alpha1.SavedClaim) string { return c.Name })
	if err != nil {
		return source{}, err
	}
	return source{
		uid: b.UID, claim: member.Name, class: member.StorageClass, size: member.Size,
		from: &corev1.TypedObjectReference{APIGroup: new(v1alpha1.Driver), Kind: v1alpha1.KindBackup, Name: b.Name},
	}, r.checkMode(member.VolumeMode)
}

func (r *Reading) findSnapshot(ctx context.Context) (source, error) {
	api, err := snapshotapi.New(r.Client)
	if err != nil {
		return source{}, err
	}
	set, err := api.GetOrMember(ctx, r.Namespace, r.Place.Name)
	switch {
	case err != nil:
		return source{}, err
	case set == nil || set.DeletionTimestamp != nil:
		return source{}, r.missing("snapshot list")
	case !set.Ready:
		return source{}, fmt.Errorf("%s is not ready to read: %s", r.Place, cmp.Or(set.Error, "it is still being taken"))
	}
	member, err := choose(r, set.Members, func(m snapshotapi.Member) string { return cmp.Or(m.Claim, m.Snapshot) })
	if err != nil {
		return source{}, err
	}
	s := source{
		uid: set.UID, claim: member.Claim, size: *resource.NewQuantity(member.Bytes, resource.BinarySI),
		from: &corev1.TypedObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: member.Snapshot},
	}
	// A VolumeSnapshot does not say what its volume was like. Its claim does, unless that is a later one.
	var mode corev1.PersistentVolumeMode
	if claim := r.in.Claim(r.Namespace, member.Claim); claim != nil && !claim.CreationTimestamp.After(set.CreationTimestamp.Time) {
		s.class, mode = storagehelpers.GetPersistentVolumeClaimClass(claim), ptr.Deref(claim.Spec.VolumeMode, "")
	} else if recorded := api.Recorded(ctx, member); recorded != nil {
		s.class, mode = recorded.Spec.StorageClass, recorded.Spec.VolumeMode
	} else if claim != nil {
		s.class = storagehelpers.GetPersistentVolumeClaimClass(claim)
	}
	if s.class == "" && r.Class == "" {
		return s, fmt.Errorf("the claim of %s has gone; name a StorageClass with the backend that it had, with --class", r.Place)
	}
	return s, r.checkMode(mode)
}

// choose returns the member that --claim names, or the only one.
func choose[M any](r *Reading, members []M, claimOf func(M) string) (none M, err error) {
	var names []string
	for _, member := range members {
		if claimOf(member) == r.Member || r.Member == "" && len(members) == 1 {
			return member, nil
		}
		names = append(names, claimOf(member))
	}
	return none, fmt.Errorf("%s holds %s; choose one with --claim", r.Place, strings.Join(names, " and "))
}

func (r *Reading) missing(list string) error {
	return fmt.Errorf("there is no %s in namespace %s; see `stowage %s -n %[2]s`", r.Place, r.Namespace, list)
}

func (r *Reading) checkMode(mode corev1.PersistentVolumeMode) error {
	if mode == corev1.PersistentVolumeBlock {
		return fmt.Errorf("%s holds a raw block volume, which has no files; read it as a device, in a pod of your own", r.Place)
	}
	return nil
}
