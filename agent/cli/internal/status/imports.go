package status

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/importing"
)

const unfinishedImport = "its import has not finished"

func importAgain(namespace, claim string) string {
	return fmt.Sprintf("unless it is still running, run `stowage import %s -n %s` again", claim, namespace)
}

// checkImport reports the Volume that an import of a claim is filling.
func (f *findings) checkImport(object string, v *v1alpha1.Volume, claim string) {
	cure := importAgain(v.Spec.Claim.Namespace, claim)
	if f.givenUp(v) {
		cure = fmt.Sprintf("the claim has been deleted, and the original keeps its files, so run `stowage discard %s`", v.Name)
	}
	f.report(object, v.Spec.Node, unfinishedImport, cure)
}

// checkOriginal reports an interrupted import that no Volume tells of, as when only its last write is left.
func (f *findings) checkOriginal(pv *corev1.PersistentVolume) {
	claim := importing.InterruptedFor(pv)
	if claim != nil && !slices.ContainsFunc(f.Copies(claim.Spec.VolumeName), func(v *v1alpha1.Volume) bool { return importing.Unfinished(v) != "" }) {
		namespace := pv.Spec.ClaimRef.Namespace
		f.report(fmt.Sprintf("persistentvolume %s (claim %s/%s)", pv.Name, namespace, claim.Name), "", unfinishedImport, importAgain(namespace, claim.Name))
	}
}

// givenUp reports whether the claim of a directory's import was deleted before the last pass, and not by the import.
func (f *findings) givenUp(v *v1alpha1.Volume) bool {
	claim, source := v.Spec.Claim, v.Spec.Source
	if source == nil || source.Final || v.Spec.Role != v1alpha1.Incoming || f.Claim(claim.Namespace, claim.Name) != nil || f.Lineage(v.Spec.Handle).Live != nil {
		return false
	}
	return slices.ContainsFunc(f.PersistentVolumes, func(pv *corev1.PersistentVolume) bool { return namesClaim(pv, claim) }) &&
		!slices.ContainsFunc(f.PersistentVolumes, func(pv *corev1.PersistentVolume) bool { return namesClaim(pv, claim) && importing.Interrupted(pv) })
}

func namesClaim(pv *corev1.PersistentVolume, claim v1alpha1.ClaimReference) bool {
	ref := pv.Spec.ClaimRef
	return ref != nil && ref.Namespace == claim.Namespace && ref.Name == claim.Name
}
