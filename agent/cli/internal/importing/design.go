package importing

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/manifest"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/makeup"
	"stowage.dev/stowage/agent/internal/placement"
	"stowage.dev/stowage/volume/claim"
)

// importer is the import of one claim.
type importer struct {
	*planner

	original *corev1.PersistentVolume
	// old is nil once it has gone, and successor takes its place.
	old, successor *corev1.PersistentVolumeClaim
	// saved is true if an earlier run has begun to replace the claim, and finished if its last pass has ended.
	saved, finished bool
	copier          copier
	arrival         placement.Arrival
	// volume is the copy as it should be at first.
	volume *v1alpha1.Volume
	policy corev1.PersistentVolumeReclaimPolicy
}

// design decides all but where the copy goes, and reports whether there is anything to do.
func (im *importer) design(name string) (needed bool, err error) {
	if err := im.find(name); err != nil {
		return false, err
	}
	if im.isReplaced() {
		switch l := im.Lineage(im.handle()); {
		case l.Moving():
			return false, errors.New("its new volume is being moved, or given other data; let that end first")
		case l.HasMoved():
			im.addLastStep()
			return false, nil
		}
	}
	im.copier = podCopier{im}
	if isDirectory(im.original) {
		im.copier = agentCopier{im}
	}
	im.applyRequest()
	if im.isAsAsked() {
		return false, nil
	}
	if im.old != nil {
		if err := im.checkOld(); err != nil {
			return false, err
		}
	}
	if err := im.designStorage(); err != nil {
		return false, err
	}
	if im.arrival.Nodes, err = im.nodes(); err != nil {
		return false, err
	}
	return true, im.resume()
}

// find sets the original, the old claim, and the successor as far as it is known.
func (im *importer) find(name string) (err error) {
	if im.original, im.successor, err = interrupted(im.Inventory, im.request.Namespace, name); err != nil {
		return err
	}
	existing := im.Claim(im.request.Namespace, name)
	if im.saved = im.original != nil; im.saved {
		switch {
		case existing == nil, existing.Spec.VolumeName == im.handle():
		case existing == im.ClaimOf(im.original), existing.Spec.VolumeName == im.original.Name && existing.DeletionTimestamp != nil:
			im.old = existing
		default:
			return errors.New("its import was interrupted, and something else has made a claim of that name since; delete that claim and run this again")
		}
		return nil
	}
	switch {
	case existing == nil:
		return claim.ErrClaimMissing
	case existing.DeletionTimestamp != nil:
		return errors.New("it is being deleted")
	case isTemporary(existing):
		return errors.New("it is a temporary claim of another import")
	case im.PersistentVolume(existing.Spec.VolumeName) == nil:
		return errors.New("it has no volume, so there is nothing to copy; make it again with one of Stowage's classes")
	}
	im.old, im.original = existing, im.PersistentVolume(existing.Spec.VolumeName)
	im.successor = successorOf(existing, handleFor(im.original))
	im.successor.Spec.StorageClassName = new(im.request.DefaultClass)
	if class.Handle(im.original) != "" {
		im.successor.Spec.StorageClassName = new(storagehelpers.GetPersistentVolumeClaimClass(existing))
	}
	return claim.CheckClaimRef(im.original, existing)
}

func successorOf(old *corev1.PersistentVolumeClaim, handle string) *corev1.PersistentVolumeClaim {
	next := manifest.Fresh(old)
	next.Finalizers = nil
	for _, key := range []string{storagehelpers.AnnSelectedNode, corev1.BetaStorageClassAnnotation, "volume.kubernetes.io/storage-resizer"} {
		delete(next.Annotations, key)
	}
	next.Spec = corev1.PersistentVolumeClaimSpec{
		AccessModes: old.Spec.AccessModes,
		VolumeMode:  old.Spec.VolumeMode,
		VolumeName:  handle,
		Resources: corev1.VolumeResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceStorage: *old.Spec.Resources.Requests.Storage()},
		},
	}
	return next
}

func (im *importer) handle() string { return im.successor.Spec.VolumeName }

// isReplaced reports whether an earlier run has got as far as giving the copy to the new claim.
func (im *importer) isReplaced() bool {
	existing := im.Claim(im.successor.Namespace, im.successor.Name)
	pv := im.PersistentVolume(im.handle())
	return im.saved && existing != nil && existing.Spec.VolumeName == im.handle() && (pv == nil || claim.CheckClaimRef(pv, existing) == nil)
}

// begun returns the Volume that an earlier run has made, or nil.
func (im *importer) begun() *v1alpha1.Volume {
	if copies := im.Copies(im.handle()); len(copies) > 0 {
		return copies[0]
	}
	return nil
}

// applyRequest sets the successor's class and size.
func (im *importer) applyRequest() {
	spec, capacity := &im.successor.Spec, *im.original.Spec.Capacity.Storage()
	if isBlock(im.original) && capacity.Cmp(*spec.Resources.Requests.Storage()) > 0 {
		spec.Resources.Requests[corev1.ResourceStorage] = capacity
	}
	if v := im.begun(); v != nil && v.Annotations[filling] != "" && v.Spec.Order == nil {
		spec.StorageClassName = new(v.Spec.StorageClass)
		if size, _ := class.Size(im.successor); !size.Equal(v.Spec.Size) {
			spec.Resources.Requests[corev1.ResourceStorage] = v.Spec.Size
		}
	}
	spec.StorageClassName = new(cmp.Or(im.request.Class, *spec.StorageClassName))
	if im.request.Size != nil {
		spec.Resources.Requests[corev1.ResourceStorage] = *im.request.Size
	}
}

// isAsAsked reports, with a note, that a claim of Stowage's needs no new volume.
func (im *importer) isAsAsked() bool {
	if im.saved || class.Handle(im.original) == "" || *im.successor.Spec.StorageClassName != storagehelpers.GetPersistentVolumeClaimClass(im.old) {
		return false
	}
	switch change := im.successor.Spec.Resources.Requests.Storage().Cmp(*im.old.Spec.Resources.Requests.Storage()); {
	case change < 0:
		return false
	case change > 0 && im.request.Size != nil:
		im.Notef("Claim %s is Stowage's already, and `stowage grow` enlarges it with no copy.", im.old.Name)
	default:
		im.Notef("Claim %s is Stowage's already.", im.old.Name)
	}
	return true
}

// checkOld returns nil if the old claim's data can be read and is at rest.
func (im *importer) checkOld() error {
	if err := im.checkIdle(im.Inventory); err != nil {
		return err
	}
	if im.original.DeletionTimestamp != nil {
		return fmt.Errorf("its PersistentVolume %s is being deleted, and would go with the claim", im.original.Name)
	}
	handle := class.Handle(im.original)
	switch l := im.Lineage(handle); {
	case handle == "":
	case l.Moving() || l.TakingOver() != nil:
		return errors.New("it is being moved, or given other data; let that end first")
	case l.Current() == nil || !l.Live.Serves():
		return fmt.Errorf("its volume cannot be read; see `stowage explain pvc/%s -n %s`", im.old.Name, im.old.Namespace)
	}
	return nil
}

// checkIdle counts finished pods too: Kubernetes lets no claim go that a pod names.
func (im *importer) checkIdle(in *inventory.Inventory) error {
	var names []string
	for _, pod := range in.PodsNaming(im.old) {
		if !isTemporary(pod) || pod.Name != im.temporary("") {
			names = append(names, pod.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	for _, set := range im.statefulSets {
		policy := set.Spec.PersistentVolumeClaimRetentionPolicy
		if policy != nil && policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType && inventory.TemplateOf(set, im.old.Name) != nil {
			return fmt.Errorf("it is in use, and scaling down StatefulSet %s would delete it; "+
				"set its persistentVolumeClaimRetentionPolicy.whenScaled to Retain, and only then scale it down", set.Name)
		}
	}
	return fmt.Errorf("it is in use; scale down or delete pod %s first", strings.Join(names, ", "))
}

func (im *importer) designStorage() error {
	spec := im.successor.Spec
	named := im.StorageClass(*spec.StorageClassName)
	if named == nil || named.Provisioner != v1alpha1.Driver {
		return fmt.Errorf("there is no StorageClass %q of Stowage's; name one with --class", *spec.StorageClassName)
	}
	parameters, err := class.Parse(named)
	if err != nil {
		return err
	}
	storage, err := parameters.Storage(im.successor, named)
	if err != nil {
		return err
	}
	if capacity := im.original.Spec.Capacity.Storage(); isBlock(im.original) && storage.Size.Cmp(*capacity) < 0 {
		return fmt.Errorf("a block volume never shrinks, since only its user knows which blocks matter; give a --size of %s or more", capacity)
	}
	im.policy = *cmp.Or(named.ReclaimPolicy, new(corev1.PersistentVolumeReclaimDelete))
	im.arrival = placement.Arrival{Claim: inventory.ClaimKey(im.successor), Storage: storage, Parameters: parameters}
	return nil
}

// nodes returns those that can both read the original and make the copy.
func (im *importer) nodes() ([]string, error) {
	nodes, err := im.reaching()
	if err != nil {
		return nil, err
	}
	var first *inventory.Trouble
	nodes = slices.DeleteFunc(nodes, func(node string) bool {
		trouble := cmp.Or(im.NodeTrouble(node), im.PoolTrouble(node, im.arrival.Parameters.Pool))
		first = cmp.Or(first, trouble)
		return trouble != nil
	})
	if len(nodes) == 0 {
		return nil, first.Err()
	}
	return nodes, nil
}

// reaching returns the nodes that can mount the original, of which there is at least one.
func (im *importer) reaching() (nodes []string, _ error) {
	pv, affinity := im.original, cmp.Or(im.original.Spec.NodeAffinity, &corev1.VolumeNodeAffinity{})
	for _, node := range im.Nodes {
		if affinity.Required != nil {
			selector, err := nodeaffinity.NewNodeSelector(affinity.Required)
			if err != nil {
				return nil, fmt.Errorf("read the nodeAffinity of PersistentVolume %s: %w", pv.Name, err)
			} else if !selector.Match(node) {
				continue
			}
		}
		if pv.Spec.CSI == nil || class.Handle(pv) != "" || im.hasDriver(node.Name, pv.Spec.CSI.Driver) {
			nodes = append(nodes, node.Name)
		}
	}
	switch named := im.request.Node; {
	case len(nodes) == 0 && pv.Spec.CSI != nil:
		return nil, fmt.Errorf("no node both runs driver %s and matches the nodeAffinity of PersistentVolume %s; start the driver there", pv.Spec.CSI.Driver, pv.Name)
	case len(nodes) == 0:
		return nil, fmt.Errorf("the nodeAffinity of PersistentVolume %s matches 0 nodes; bring its node back", pv.Name)
	case slices.Contains(nodes, named):
		return []string{named}, nil
	case named != "":
		return nil, fmt.Errorf("node %s cannot mount it, but %s can; `stowage move` takes it elsewhere afterwards", named, nodes[0])
	case path(pv) != "" && (affinity.Required == nil || len(nodes) > 1):
		// Every node has such a path, and on the wrong one it is empty.
		if v := im.begun(); v != nil {
			return []string{v.Spec.Node}, nil
		}
		return nil, fmt.Errorf("PersistentVolume %s does not say which node has its files; name that with --node", pv.Name)
	}
	return nodes, nil
}

func (w world) hasDriver(node, driver string) bool {
	return slices.ContainsFunc(w.csiNodes, func(n *storagev1.CSINode) bool {
		return n.Name == node && slices.ContainsFunc(n.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == driver })
	})
}

// resume takes up the copy of an earlier run, if there is one.
func (im *importer) resume() error {
	v := im.begun()
	if v == nil {
		return nil
	}
	there := slices.Contains(im.arrival.Nodes, v.Spec.Node)
	if there {
		im.arrival.Nodes, im.arrival.Begun = []string{v.Spec.Node}, true
	}
	switch im.finished = im.copier.isFinished(v, im.PersistentVolume(im.handle())); {
	case im.finished && !im.saved:
		return fmt.Errorf("its volume has been imported before, into %s, which may have other data by now; run `stowage discard %[1]s` first", im.handle())
	case im.finished && (!there || !v.Spec.Size.Equal(im.arrival.Storage.Size) || v.Spec.StorageClass != im.arrival.Storage.StorageClass):
		return fmt.Errorf("its copy is finished, as %s of class %s on %s; run this again with those, or with no --size, --class and --node",
			&v.Spec.Size, v.Spec.StorageClass, v.Spec.Node)
	}
	return nil
}

func (im *importer) newVolume() *v1alpha1.Volume {
	pool := im.arrival.Home
	return &v1alpha1.Volume{
		ObjectMeta: metav1.ObjectMeta{Name: im.handle()},
		Spec: v1alpha1.VolumeSpec{
			Location: v1alpha1.Location{Handle: im.handle(), Node: pool.Spec.Node, Pool: pool.Spec.Name, PoolID: pool.Status.ID},
			Storage:  makeup.In(pool, im.arrival.Storage),
		},
	}
}

// isUseful reports whether the copy that an earlier run began is the one wanted now.
func (im *importer) isUseful(v *v1alpha1.Volume) bool {
	want := im.volume.Spec
	return v.Spec.Location == want.Location && v.Spec.Size.Equal(want.Size) && v.Spec.StorageClass == want.StorageClass &&
		v.Spec.Order == nil && v.Status.Phase != v1alpha1.Refused
}
