package cluster

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

// ChangeVolume writes a change to a Volume, provided that it is still as it was read.
func (s *State) ChangeVolume(ctx context.Context, v *v1alpha1.Volume, change func(*v1alpha1.Volume)) error {
	v = v.DeepCopy()
	change(v)
	written, err := s.Client.Volumes().Update(ctx, v, metav1.UpdateOptions{})
	if err != nil {
		return fmt.Errorf("update Volume %s: %w", v.Name, err)
	}
	s.Volumes.Settle(ctx, written)
	return nil
}

// ChangeSnapshot is ChangeVolume for a Snapshot.
func (s *State) ChangeSnapshot(ctx context.Context, snapshot *v1alpha1.Snapshot, change func(*v1alpha1.Snapshot)) error {
	snapshot = snapshot.DeepCopy()
	change(snapshot)
	written, err := s.Client.Snapshots().Update(ctx, snapshot, metav1.UpdateOptions{})
	if err != nil {
		return fmt.Errorf("update Snapshot %s: %w", snapshot.Name, err)
	}
	s.Snapshots.Settle(ctx, written)
	return nil
}

// OrderVolume records an order on a Volume, and logs why it was given.
func (s *State) OrderVolume(ctx context.Context, v *v1alpha1.Volume, action v1alpha1.Action, why string) error {
	return s.ChangeVolume(ctx, v, func(v *v1alpha1.Volume) { v.Spec.Order = order(ctx, v.Spec.Location, action, why) })
}

// EraseSnapshot records the order to erase a Snapshot, and logs why it was given.
func (s *State) EraseSnapshot(ctx context.Context, snapshot *v1alpha1.Snapshot, why string) error {
	return s.ChangeSnapshot(ctx, snapshot, func(snapshot *v1alpha1.Snapshot) {
		snapshot.Spec.Order = order(ctx, snapshot.Spec.Location, v1alpha1.Erase, why)
	})
}

func order(ctx context.Context, at v1alpha1.Location, action v1alpha1.Action, why string) *v1alpha1.Order {
	klog.FromContext(ctx).Info("Giving an order", "action", action, "volume", at.Handle, "epoch", at.Epoch, "node", at.Node, "why", why)
	return &v1alpha1.Order{Action: action, Handle: at.Handle, Epoch: at.Epoch}
}

// HasPersistentVolume asks the API server, not only the cache, whether anything
// offers the volume with a handle.
func (s *State) HasPersistentVolume(ctx context.Context, handle string) (bool, error) {
	if len(s.PersistentVolumesOf(handle)) > 0 {
		return true, nil
	}
	_, err := s.Client.Kube.CoreV1().PersistentVolumes().Get(ctx, handle, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}
