package importing

import (
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/internal/class"
)

const (
	// savedClaim holds, on the original, the claim to create. It is there from
	// just before the old claim is deleted until the new one is bound.
	savedClaim = v1alpha1.Driver + "/import-claim"
	// importedTo holds, on the original, the handle of its finished copy.
	importedTo = v1alpha1.Driver + "/imported-to"
	// filling holds, on a Volume that a pod fills, the name of the claim that it is for.
	filling = v1alpha1.Driver + "/import-for"
	// fence keeps the old claim's name taken, and unusable, during the last pass.
	fence = v1alpha1.Driver + "/import"
)

// Superseded reports whether a PersistentVolume is the original of a finished
// import, and no claim has been bound to it since.
func Superseded(in *inventory.Inventory, pv *corev1.PersistentVolume) bool {
	return pv != nil && pv.Annotations[importedTo] != "" && !Interrupted(pv) && in.ClaimOf(pv) == nil &&
		pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
}

// Copied reports whether a PersistentVolume has been imported into a volume that still exists.
func Copied(in *inventory.Inventory, pv *corev1.PersistentVolume) bool {
	return Superseded(in, pv) && in.Active(pv.Annotations[importedTo]) != nil
}

// Interrupted reports whether a PersistentVolume is the original of an import that is
// replacing its claim. It may then have no claim, and yet hold the only whole copy.
func Interrupted(pv *corev1.PersistentVolume) bool { return pv.Annotations[savedClaim] != "" }

// InterruptedFor returns the claim that such an import is to create, or nil.
func InterruptedFor(pv *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	if pv.Spec.ClaimRef == nil {
		return nil
	}
	claim, _ := savedOn(pv, pv.Spec.ClaimRef.Namespace)
	return claim
}

// Unfinished returns the claim whose import a Volume belongs to, if that has not ended, or "".
func Unfinished(v *v1alpha1.Volume) string {
	switch {
	case v.Spec.Order != nil:
		return ""
	case v.Spec.Source != nil && v.Spec.Source.Kind == v1alpha1.FromPath:
		return v.Spec.Claim.Name
	}
	return v.Annotations[filling]
}

// Place says where a PersistentVolume's data is, in the words of whoever keeps it.
func Place(pv *corev1.PersistentVolume) string {
	switch {
	case path(pv) != "":
		return path(pv)
	case pv.Spec.NFS != nil:
		return pv.Spec.NFS.Server + ":" + pv.Spec.NFS.Path
	case pv.Spec.CSI != nil:
		return fmt.Sprintf("volume %s of %s", pv.Spec.CSI.VolumeHandle, pv.Spec.CSI.Driver)
	}
	return "the storage of " + pv.Name
}

// path returns that of a local or hostPath volume, or "".
func path(pv *corev1.PersistentVolume) string {
	switch {
	case pv.Spec.Local != nil:
		return pv.Spec.Local.Path
	case pv.Spec.HostPath != nil:
		return pv.Spec.HostPath.Path
	}
	return ""
}

func isBlock(pv *corev1.PersistentVolume) bool {
	return pv.Spec.VolumeMode != nil && *pv.Spec.VolumeMode == corev1.PersistentVolumeBlock
}

// isDirectory reports whether a volume is a directory of its node. A local volume
// may also be a device that the kubelet mounts.
func isDirectory(pv *corev1.PersistentVolume) bool {
	return path(pv) != "" && !isBlock(pv) && (!strings.HasPrefix(path(pv), "/dev/") || strings.HasPrefix(path(pv), "/dev/shm/"))
}

// handleFor names the copy after the original's UID. The claim's would not do:
// provisioners have used it for the original's name.
func handleFor(original *corev1.PersistentVolume) string { return class.HandleFor(original.UID) }

// savedOn returns the claim that an import in a namespace has saved on its original, or nil.
func savedOn(pv *corev1.PersistentVolume, namespace string) (*corev1.PersistentVolumeClaim, error) {
	if ref := pv.Spec.ClaimRef; !Interrupted(pv) || ref == nil || ref.Namespace != namespace {
		return nil, nil
	}
	var claim corev1.PersistentVolumeClaim
	if err := json.Unmarshal([]byte(pv.Annotations[savedClaim]), &claim); err != nil {
		return nil, fmt.Errorf("read annotation %s of PersistentVolume %s: %w", savedClaim, pv.Name, err)
	}
	return &claim, nil
}

// interrupted returns the original and the saved claim of an import that stopped
// after it had begun to replace the claim. Both are nil if there is none.
func interrupted(in *inventory.Inventory, namespace, name string) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim, error) {
	for _, pv := range in.PersistentVolumes {
		if claim, err := savedOn(pv, namespace); err != nil || claim != nil && claim.Name == name {
			return pv, claim, err
		}
	}
	return nil, nil, nil
}
