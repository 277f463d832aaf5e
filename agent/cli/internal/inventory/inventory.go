// Package inventory reads what a cluster says about its storage, and answers
// questions on it from memory. Commands decide on an Inventory, so that their
// decisions are pure functions.
package inventory

import (
	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/condition"
	"stowage.dev/stowage/agent/internal/snapshotapi"
	"stowage.dev/stowage/volume/claim"
)

// Objects are the lists that were read. Those that were not asked for are empty.
type Objects struct {
	Nodes             []*corev1.Node
	Pools             []*v1alpha1.Pool
	Volumes           []*v1alpha1.Volume
	Snapshots         []*v1alpha1.Snapshot
	Schedules         []*v1alpha1.Schedule
	Standbys          []*v1alpha1.Standby
	Backups           []*v1alpha1.Backup
	BackupContents    []*v1alpha1.BackupContent
	BackupTargets     []*v1alpha1.BackupTarget
	PersistentVolumes []*corev1.PersistentVolume
	Claims            []*corev1.PersistentVolumeClaim
	Pods              []*corev1.Pod
	// Agents and Controllers are Stowage's own pods.
	Agents, Controllers []*corev1.Pod
	Classes             []*storagev1.StorageClass
	// SnapshotContents holds the VolumeSnapshotContent for each handle, and is nil if they were not read.
	SnapshotContents map[string]*snapshotv1.VolumeSnapshotContent
	GroupContents    []*groupv1.VolumeGroupSnapshotContent
	// Orphans are the contents whose snapshots have gone.
	Orphans []snapshotapi.Orphan
	// Unscheduled are the pods that have no node.
	Unscheduled []*corev1.Pod
	// FailedMounts are the pods whose volumes the kubelet has complained of.
	FailedMounts []FailedMount
	// Readings are by the name of the pod.
	Readings map[string]*Reading
	// Unread says what the user may not read of the optional parts.
	Unread []error
}

// Inventory is Objects with indexes. A lookup returns nil for what is not there.
type Inventory struct {
	Objects

	nodes     map[string]*corev1.Node
	agents    map[string]*corev1.Pod
	pools     map[string]*v1alpha1.Pool
	copies    map[string][]*v1alpha1.Volume
	reporting map[string][]*v1alpha1.Pool
	boundTo   map[string]*corev1.PersistentVolumeClaim
	byName    map[string]*corev1.PersistentVolume
	byHandle  map[string][]*corev1.PersistentVolume
	claims    map[types.NamespacedName]*corev1.PersistentVolumeClaim
	pods      map[types.NamespacedName][]*corev1.Pod
	standbys  map[types.NamespacedName]*v1alpha1.Standby
}

// New indexes objects.
func New(objects Objects) *Inventory {
	in := &Inventory{
		Objects:   objects,
		nodes:     index(objects.Nodes, (*corev1.Node).GetName),
		pools:     index(objects.Pools, (*v1alpha1.Pool).GetName),
		byName:    index(objects.PersistentVolumes, (*corev1.PersistentVolume).GetName),
		byHandle:  group(objects.PersistentVolumes, class.Handle),
		copies:    group(objects.Volumes, func(v *v1alpha1.Volume) string { return v.Spec.Handle }),
		claims:    index(objects.Claims, ClaimKey),
		standbys:  index(objects.Standbys, standbyKey),
		agents:    map[string]*corev1.Pod{},
		reporting: reporting(objects.Pools),
		boundTo:   index(objects.Claims, func(c *corev1.PersistentVolumeClaim) string { return c.Spec.VolumeName }),
		pods:      map[types.NamespacedName][]*corev1.Pod{},
	}
	delete(in.byHandle, "")
	if in.Readings == nil {
		in.Readings = map[string]*Reading{}
	}
	for _, agent := range objects.Agents {
		// During an upgrade a node can have an old pod beside its new one.
		if !condition.PodReady(in.agents[agent.Spec.NodeName]) {
			in.agents[agent.Spec.NodeName] = agent
		}
	}
	for _, pod := range objects.Pods {
		for _, use := range claim.Uses(pod) {
			key := types.NamespacedName{Namespace: pod.Namespace, Name: use.Claim}
			in.pods[key] = append(in.pods[key], pod)
		}
	}
	return in
}

func index[K comparable, T any](items []T, key func(T) K) map[K]T {
	byKey := make(map[K]T, len(items))
	for _, item := range items {
		byKey[key(item)] = item
	}
	return byKey
}

func group[T any](items []T, key func(T) string) map[string][]T {
	groups := map[string][]T{}
	for _, item := range items {
		groups[key(item)] = append(groups[key(item)], item)
	}
	return groups
}

// Node returns a node by name.
func (in *Inventory) Node(name string) *corev1.Node { return in.nodes[name] }

// Agent returns Stowage's pod on a node.
func (in *Inventory) Agent(node string) *corev1.Pod { return in.agents[node] }

// Pool returns a node's pool.
func (in *Inventory) Pool(node, name string) *v1alpha1.Pool {
	return in.pools[v1alpha1.PoolName(node, name)]
}

// StorageClass returns one by name.
func (in *Inventory) StorageClass(name string) *storagev1.StorageClass {
	for _, c := range in.Classes {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// Copies returns the Volumes of a handle.
func (in *Inventory) Copies(handle string) []*v1alpha1.Volume { return in.copies[handle] }

// PersistentVolume returns one by name.
func (in *Inventory) PersistentVolume(name string) *corev1.PersistentVolume { return in.byName[name] }

// WithHandle returns the PersistentVolumes of a handle. There are two while
// someone replaces one with another.
func (in *Inventory) WithHandle(handle string) []*corev1.PersistentVolume { return in.byHandle[handle] }

// Claim returns a claim by name.
func (in *Inventory) Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return in.claims[types.NamespacedName{Namespace: namespace, Name: name}]
}

// Claimant returns the claim that a copy names, checked by UID.
func (in *Inventory) Claimant(ref v1alpha1.ClaimReference) *corev1.PersistentVolumeClaim {
	if c := in.Claim(ref.Namespace, ref.Name); c != nil && c.UID == ref.UID {
		return c
	}
	return nil
}

// ClaimOf returns the claim that a PersistentVolume belongs to, checked by UID.
func (in *Inventory) ClaimOf(pv *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	ref := pv.Spec.ClaimRef
	if ref == nil {
		return nil
	}
	if c := in.Claim(ref.Namespace, ref.Name); c != nil && claim.CheckClaimRef(pv, c) == nil {
		return c
	}
	return nil
}

// PodsNaming returns the pods that name a claim, whether or not they have finished.
func (in *Inventory) PodsNaming(c *corev1.PersistentVolumeClaim) []*corev1.Pod {
	return in.pods[ClaimKey(c)]
}

// Users returns the names of the pods that name a claim and have not finished.
func (in *Inventory) Users(c *corev1.PersistentVolumeClaim) []string {
	names := []string{}
	for _, pod := range in.PodsNaming(c) {
		if !condition.PodEnded(pod) {
			names = append(names, pod.Name)
		}
	}
	return names
}

// Serving reports whether a pool can be believed to be online: the status of a
// pool on a dead node stays as it was.
func (in *Inventory) Serving(pool *v1alpha1.Pool) bool {
	return pool != nil && pool.Status.Online && condition.NodeReady(in.Node(pool.Spec.Node))
}

// ReadyControllers returns the names of the controller replicas that are ready.
func (in *Inventory) ReadyControllers() []string {
	var names []string
	for _, pod := range in.Controllers {
		if condition.PodReady(pod) {
			names = append(names, pod.Name)
		}
	}
	return names
}

// StaysBound reports whether a claim's binding is complete. The provisioner sets the phase
// ahead of a binder that has fallen behind, and that one may set it back to Pending for a while.
func StaysBound(c *corev1.PersistentVolumeClaim) bool {
	return c.Status.Phase == corev1.ClaimBound && metav1.HasAnnotation(c.ObjectMeta, storagehelpers.AnnBindCompleted)
}

// ClaimKey returns a claim's namespace and name, which print as namespace/name.
func ClaimKey(c *corev1.PersistentVolumeClaim) types.NamespacedName {
	return types.NamespacedName{Namespace: c.Namespace, Name: c.Name}
}
