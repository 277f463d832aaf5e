package snapshot

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/loop"
	"stowage.dev/stowage/agent/internal/snapshotapi"
	"stowage.dev/stowage/agent/internal/watch"
)

// releaseSources lets go of deleted claims that the snapshot-controller has forgotten. It
// looks at a claim's finalizer only while it handles one of the claim's VolumeSnapshots,
// and keeps it if another is not ready. So when several that have failed are deleted
// together, each can see the others, and then none is left to look again.
func (s *snapshotter) releaseSources(ctx context.Context) {
	claims := loop.New("snapshot-source", 1, s.releaseSource)
	s.Claims.OnChange(ctx, func(claim *corev1.PersistentVolumeClaim) {
		if heldAsSource(claim) {
			claims.Add(watch.Key(claim))
		}
	})
	claims.Run(ctx)
}

// heldAsSource is false for a claim in use: a new snapshot may be relying on its finalizer.
func heldAsSource(claim *corev1.PersistentVolumeClaim) bool {
	return claim.DeletionTimestamp != nil && slices.Contains(claim.Finalizers, snapshotapi.SourceFinalizer)
}

// isOurs goes by the class of a claim whose PersistentVolume has been forgotten, or is being replaced.
func (s *snapshotter) isOurs(claim *corev1.PersistentVolumeClaim) bool {
	if pv, ok := s.PersistentVolumes.Get(claim.Spec.VolumeName); ok {
		return class.Handle(pv) != ""
	}
	storageClass, ok := s.Classes.Get(storagehelpers.GetPersistentVolumeClaimClass(claim))
	return ok && storageClass.Provisioner == v1alpha1.Driver
}

func (s *snapshotter) releaseSource(ctx context.Context, key string) error {
	claim, ok := s.Claims.Get(key)
	if !ok || !heldAsSource(claim) || !s.isOurs(claim) {
		return nil
	}
	holders, err := s.api.Holding(ctx, claim)
	if err != nil {
		return err
	}
	if len(holders) > 0 {
		s.Events.Inform(claim, "SnapshotPending", fmt.Sprintf("the claim stays until VolumeSnapshot %s is ready or deleted", holders[0]))
		return loop.RetryIn(lookInterval)
	}
	claim = claim.DeepCopy()
	claim.Finalizers = slices.DeleteFunc(claim.Finalizers, func(name string) bool { return name == snapshotapi.SourceFinalizer })
	if _, err := s.Client.Kube.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("release claim %s: %w", key, err)
	}
	klog.FromContext(ctx).Info("Removed a finalizer that no VolumeSnapshot needs", "claim", klog.KObj(claim))
	return nil
}
