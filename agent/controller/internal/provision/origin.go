package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/cluster"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/makeup"
	"stowage.dev/stowage/agent/internal/snapshotapi"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/claim"
)

const (
	// sourceInterval is how often a source that cannot be used yet is read again.
	sourceInterval = 3 * time.Second

	kindClaim    = "PersistentVolumeClaim"
	kindSnapshot = "VolumeSnapshot"

	allowModeChange = "snapshot.storage.kubernetes.io/allow-volume-mode-change"
)

// origin is the data that a claim asks to be filled with.
type origin struct {
	at      v1alpha1.Location
	storage v1alpha1.Storage
	// uid is that of the claim, the VolumeSnapshot or the backup.
	uid types.UID
	// volume is set for a clone, and nil for a restore.
	volume *v1alpha1.Volume
	// source is set for data that any node reads as it is: a backup, or a copy that was left behind.
	source *v1alpha1.Source
	// anyMode is true if the source may be read in the other volume mode.
	anyMode bool
	// request is what the source's claim asks for, or 0 if that claim has gone.
	request int64
}

// sourceOf returns a claim's data source, if it has one.
func sourceOf(c *corev1.PersistentVolumeClaim) *corev1.TypedObjectReference {
	if source := c.Spec.DataSource; c.Spec.DataSourceRef == nil && source != nil {
		return &corev1.TypedObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name}
	}
	return c.Spec.DataSourceRef
}

// servesSource is false for a claim that some other populator is to fill.
func servesSource(c *corev1.PersistentVolumeClaim) bool {
	source := sourceOf(c)
	if source == nil {
		return true
	}
	group := ptr.Deref(source.APIGroup, "")
	return (group == "" && source.Kind == kindClaim) || (group == snapshotv1.GroupName && source.Kind == kindSnapshot) ||
		isOurs(c, v1alpha1.KindBackup) || isOurs(c, v1alpha1.KindStandby)
}

// originOf finds and checks a claim's source, and gives the request what it keeps of
// that. It returns nil for a claim with none.
func (p *provisioner) originOf(ctx context.Context, r *request) (found *origin, err error) {
	source := sourceOf(r.claim)
	switch {
	case source == nil:
		return nil, nil
	case cmp.Or(ptr.Deref(source.Namespace, ""), r.claim.Namespace) != r.claim.Namespace:
		err = errors.New("a source must be in the claim's own namespace")
	case source.Kind == kindClaim:
		found, err = p.claimOrigin(ctx, r.claim.Namespace, source.Name)
	case isOurs(r.claim, v1alpha1.KindBackup):
		found, err = p.backupOrigin(ctx, r.claim, source.Name)
	case isOurs(r.claim, v1alpha1.KindStandby):
		found, err = p.rescueOrigin(ctx, r.claim.Namespace, source.Name)
	default:
		found, err = p.snapshotOrigin(ctx, r.claim.Namespace, source.Name)
	}
	if err == nil {
		err = cmp.Or(found.checkPin(r.claim), found.suits(r.storage))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot fill the claim from %s %s: %w", source.Kind, source.Name, err)
	}
	r.storage, r.inherited = found.filled(r.storage), true
	return found, nil
}

func (p *provisioner) claimOrigin(ctx context.Context, namespace, name string) (*origin, error) {
	binding, err := claim.Resolver{Cluster: p.Client.Kube.CoreV1()}.Bound(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	handle := class.Handle(binding.PersistentVolume)
	if handle == "" {
		return nil, errors.New("its volume is another driver's; 'stowage import' takes over local ones")
	}
	v, ok := p.ActiveVolume(handle)
	if !ok || v.Status.Phase != v1alpha1.Ready {
		return nil, fmt.Errorf("its volume %s has no ready copy; see 'stowage explain pvc/%s'", handle, name)
	}
	request := binding.Claim.Spec.Resources.Requests.Storage().Value()
	return &origin{at: v.Spec.Location, storage: makeup.Actual(v), uid: binding.Claim.UID, volume: v, request: request}, nil
}

func (p *provisioner) snapshotOrigin(ctx context.Context, namespace, name string) (*origin, error) {
	wanted, err := p.snapshots.Snapshots(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if wanted.Status == nil || wanted.Status.BoundVolumeSnapshotContentName == nil {
		return nil, errors.New("it is not bound yet")
	}
	content, err := p.snapshots.Contents().Get(ctx, *wanted.Status.BoundVolumeSnapshotContentName, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if content.Spec.VolumeSnapshotRef.UID != wanted.UID {
		return nil, fmt.Errorf("its content %s belongs to another VolumeSnapshot", content.Name)
	}
	if content.Spec.Driver != v1alpha1.Driver {
		return nil, fmt.Errorf("it was taken by another driver, %s", content.Spec.Driver)
	}
	snapshot, ok := p.Snapshots.Get(snapshotapi.Handle(content))
	if !ok || snapshot.Status.Phase != v1alpha1.Ready || snapshot.Spec.Order != nil {
		return nil, errors.New("it is not ready to use; its status says why")
	}
	found := snapshotAsOrigin(snapshot)
	found.uid = wanted.UID
	found.anyMode = content.Annotations[allowModeChange] == "true"
	if c, ok := p.Claims.Get(keyOf(found.storage.Claim)); ok && c.UID == found.storage.Claim.UID {
		found.request = c.Spec.Resources.Requests.Storage().Value()
	}
	return found, nil
}

func snapshotAsOrigin(snapshot *v1alpha1.Snapshot) *origin {
	return &origin{at: snapshot.Spec.Location, storage: makeup.ActualSnapshot(snapshot)}
}

// suits returns nil if the source's data can become the storage that is wanted.
func (o *origin) suits(wanted v1alpha1.Storage) error {
	if _, err := makeup.Of(wanted).FilledFrom(makeup.Of(o.storage)); err != nil {
		return err
	}
	switch has := o.storage; {
	case wanted.VolumeMode != has.VolumeMode && o.source != nil:
		return fmt.Errorf("its volumeMode is %s and the claim's is %s", has.VolumeMode, wanted.VolumeMode)
	case wanted.VolumeMode != has.VolumeMode && !o.anyMode:
		return fmt.Errorf("its volumeMode is %s and the claim's is %s; a change needs a VolumeSnapshotContent annotated %s=true",
			has.VolumeMode, wanted.VolumeMode, allowModeChange)
	case has.VolumeMode == corev1.PersistentVolumeBlock && wanted.VolumeMode != has.VolumeMode && wanted.Filesystem == "":
		return errors.New("it is a block volume; use a class whose csi.storage.k8s.io/fstype names the filesystem on it")
	case !o.fitsIn(wanted.Size.Value()):
		return fmt.Errorf("its size is %s; ask for at least that", &has.Size)
	}
	return nil
}

// fitsIn reports whether a request will do for a copy. A source can be larger than
// it asked to be: rounded up for its filesystem, or bound to a volume that was there.
func (o *origin) fitsIn(request int64) bool {
	if o.request > 0 && request >= o.request {
		return true
	}
	if o.storage.Filesystem != "" {
		_, request, _ = volume.PlanImage(o.storage.Filesystem, request)
	}
	return request >= o.storage.Size.Value()
}

// filled returns the storage of a copy that asks for wanted, which the source suits.
func (o *origin) filled(wanted v1alpha1.Storage) v1alpha1.Storage {
	made, _ := makeup.Of(wanted).FilledFrom(makeup.Of(o.storage))
	if wanted.Backend == "" && made.Backend == makeup.Directory {
		// A backup does not say how its size was held.
		made.Quota = cmp.Or(made.Quota, volume.QuotaPreferred)
	}
	if wanted.Size.Cmp(o.storage.Size) < 0 {
		wanted.Size = o.storage.Size.DeepCopy()
	}
	return makeup.With(wanted, made)
}

// fillFrom names the source in a new Volume, and reports whether it is ready to
// be read. A volume leaves its pool only through a snapshot, which holds one instant.
func (p *provisioner) fillFrom(ctx context.Context, r *request, o *origin, v *v1alpha1.Volume) (ready bool, err error) {
	if o.source != nil {
		v.Spec.Source = o.source
		return true, nil
	}
	kind := v1alpha1.FromSnapshot
	if o.volume != nil && o.at.Node == v.Spec.Node && o.at.Pool == v.Spec.Pool {
		kind = v1alpha1.FromVolume
	} else if o.volume != nil {
		if o, err = p.cloneSnapshot(ctx, r, o.volume); o == nil {
			return false, err
		}
	}
	v.Spec.Source = &v1alpha1.Source{Kind: kind, Handle: o.at.Handle, Epoch: o.at.Epoch, Node: o.at.Node, Pool: o.at.Pool}
	// The volume may have grown since its snapshot was taken, and its overhead changed.
	v.Spec.OverheadBytes = o.storage.OverheadBytes
	return true, nil
}

// cloneSnapshot returns the snapshot made for a clone, or nil while it is not
// ready. The reclaim loop erases it afterwards.
func (p *provisioner) cloneSnapshot(ctx context.Context, r *request, source *v1alpha1.Volume) (*origin, error) {
	name := cluster.CloneHandle(r.claim.UID)
	snapshot, ok := p.Snapshots.Get(name)
	switch {
	case !ok:
		snapshot = cluster.SnapshotOf(source, name)
		snapshot.Spec.CloneFor = &r.storage.Claim
		return nil, p.CreateSnapshot(ctx, snapshot)
	case snapshot.Spec.Order == nil && snapshot.Status.Phase == v1alpha1.Ready && snapshot.Status.Reason == v1alpha1.ReasonMissing:
		return nil, p.EraseSnapshot(ctx, snapshot, "its data has gone, so another is taken")
	case snapshot.Spec.Order == nil && snapshot.Status.Phase == v1alpha1.Ready:
		return snapshotAsOrigin(snapshot), nil
	case snapshot.Spec.Order == nil && snapshot.Spec.PoolID != source.Spec.PoolID:
		return nil, p.EraseSnapshot(ctx, snapshot, "its volume has moved")
	}
	return nil, p.Await(r.claim, reasonWaiting, cluster.AskedSnapshot(snapshot))
}

// sourceGone reports whether a Volume names a source that it can no longer be filled from.
func (p *provisioner) sourceGone(v *v1alpha1.Volume) bool {
	switch source := v.Spec.Source; {
	case source == nil || source.Kind == v1alpha1.FromBackup || source.Salvage:
		return false
	case source.Kind == v1alpha1.FromSnapshot:
		_, ok := p.Snapshots.Get(source.Handle)
		return !ok
	default:
		active, ok := p.ActiveVolume(source.Handle)
		return !ok || active.Spec.Epoch != source.Epoch
	}
}
