// Package claim follows a pod to its claim and the claim to its bound
// PersistentVolume, and checks each link by UID. Its plugin wraps the real ones,
// so that a pod can mount only its own claim's volume. It builds on any system.
package claim

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"stowage.dev/stowage/volume"
)

// Cluster reads live objects; a client's CoreV1() fits. A cache would not do,
// because it can still show a claim that has been replaced.
type Cluster interface {
	typedcorev1.PodsGetter
	typedcorev1.PersistentVolumeClaimsGetter
	typedcorev1.PersistentVolumesGetter
}

// Resolver follows the links.
type Resolver struct {
	Cluster Cluster
	// Driver is the CSI driver whose handles Resolve compares.
	Driver string
}

// Binding is the chain from a pod to its volume. Beside an error it holds the
// links that were found before the broken one.
type Binding struct {
	Pod              *corev1.Pod
	Claim            *corev1.PersistentVolumeClaim
	PersistentVolume *corev1.PersistentVolume
	// ReadOnly is true if the pod or the PersistentVolume asks for that.
	ReadOnly bool
}

// Use is one claim that a pod names.
type Use struct {
	Claim string
	// ReadOnly is true if the pod names the claim only to read it.
	ReadOnly bool
	// Ephemeral is true for the claim of a generic ephemeral volume.
	Ephemeral bool
}

// Uses returns the claims of a pod, each once.
func Uses(pod *corev1.Pod) []Use {
	var uses []Use
	seen := map[string]int{}
	for i := range pod.Spec.Volumes {
		var use Use
		switch source := &pod.Spec.Volumes[i]; {
		case source.PersistentVolumeClaim != nil:
			use = Use{Claim: source.PersistentVolumeClaim.ClaimName, ReadOnly: source.PersistentVolumeClaim.ReadOnly}
		case source.Ephemeral != nil:
			use = Use{Claim: ephemeral.VolumeClaimName(pod, source), Ephemeral: true}
		default:
			continue
		}
		if at, repeated := seen[use.Claim]; repeated {
			uses[at].ReadOnly = uses[at].ReadOnly && use.ReadOnly
			continue
		}
		seen[use.Claim] = len(uses)
		uses = append(uses, use)
	}
	return uses
}

// Resolve finds the claim through which a pod may have the volume with a handle.
func (r Resolver) Resolve(ctx context.Context, ref volume.PodRef, handle string) (Binding, error) {
	pod, err := r.pod(ctx, ref)
	if err != nil {
		return Binding{}, err
	}
	// A claim whose chain stops short of a handle may be the one that is meant.
	var suspect Binding
	var doubt error
	for _, use := range Uses(pod) {
		binding, err := r.Follow(ctx, pod, use)
		switch pv := binding.PersistentVolume; {
		case pv != nil && pv.Spec.CSI != nil && pv.Spec.CSI.Driver == r.Driver && pv.Spec.CSI.VolumeHandle == handle:
			return binding, err
		case pv == nil && (doubt == nil || Reason(err) == ""):
			suspect, doubt = binding, err
		}
	}
	suspect.Pod = pod
	return suspect, cmp.Or(doubt, fmt.Errorf("pod %s/%s asks for volume %s: %w; none of its claims is bound to it",
		pod.Namespace, pod.Name, handle, ErrNotPodsVolume))
}

func (r Resolver) pod(ctx context.Context, ref volume.PodRef) (*corev1.Pod, error) {
	pod, err := r.Cluster.Pods(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && string(pod.UID) != ref.UID:
		return nil, fmt.Errorf("pod %s/%s: %w; no pod of that name has UID %s",
			ref.Namespace, ref.Name, ErrNotPodsVolume, ref.UID)
	case err != nil:
		return nil, fmt.Errorf("read pod %s/%s: %w", ref.Namespace, ref.Name, err)
	}
	return pod, nil
}

// Follow checks the chain from one of a pod's claims to its PersistentVolume.
func (r Resolver) Follow(ctx context.Context, pod *corev1.Pod, use Use) (Binding, error) {
	binding, err := r.Bound(ctx, pod.Namespace, use.Claim)
	binding.Pod = pod
	if use.Ephemeral && binding.Claim != nil && !metav1.IsControlledBy(binding.Claim, pod) {
		return binding, fmt.Errorf("claim %s/%s was not made for pod %s: %w; delete the claim or rename the pod's volume",
			pod.Namespace, use.Claim, pod.Name, ErrNotPodsVolume)
	}
	binding.ReadOnly = binding.ReadOnly || use.ReadOnly
	return binding, err
}

// Bound checks that a claim and its PersistentVolume name each other.
func (r Resolver) Bound(ctx context.Context, namespace, name string) (Binding, error) {
	var binding Binding
	claim, err := r.Cluster.PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return binding, fmt.Errorf("claim %s/%s: %w; create it", namespace, name, ErrClaimMissing)
	} else if err != nil {
		return binding, fmt.Errorf("read claim %s/%s: %w", namespace, name, err)
	}
	binding.Claim = claim
	if claim.Spec.VolumeName == "" {
		return binding, fmt.Errorf("claim %s/%s: %w; its events say what it waits for", namespace, name, ErrClaimUnbound)
	}

	pv, err := r.Cluster.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return binding, fmt.Errorf("claim %s/%s is bound to %s: %w; unless the volume is being moved, run 'stowage recover'",
			namespace, name, claim.Spec.VolumeName, ErrVolumeMissing)
	} else if err != nil {
		return binding, fmt.Errorf("read PersistentVolume %s: %w", claim.Spec.VolumeName, err)
	}
	binding.PersistentVolume = pv
	binding.ReadOnly = pv.Spec.CSI != nil && pv.Spec.CSI.ReadOnly
	return binding, CheckClaimRef(pv, claim)
}

// CheckClaimRef returns nil if the PersistentVolume belongs to this very claim.
func CheckClaimRef(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) error {
	switch ref := pv.Spec.ClaimRef; {
	case ref == nil:
		return fmt.Errorf("claim %s/%s names %s: %w; an administrator can set it to this claim",
			claim.Namespace, claim.Name, pv.Name, ErrNoClaimRef)
	case ref.UID != claim.UID:
		return fmt.Errorf("claim %s/%s (UID %s) names %s: %w (%q); if the data is meant for this claim, "+
			"an administrator can set the policy to Retain, clear claimRef.uid and run 'stowage recover'",
			claim.Namespace, claim.Name, claim.UID, pv.Name, ErrWrongUID, ref.UID)
	}
	return nil
}
