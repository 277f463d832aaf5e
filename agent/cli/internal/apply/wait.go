package apply

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/client"
)

// ErrNoConsumer means that there is nothing to wait for: the claim's class binds
// it only once a pod uses it, and none does.
var ErrNoConsumer = errors.New("it binds when a pod first uses it")

// Wait returns once a claim is bound and has the size that it requests.
func Wait(ctx context.Context, c *client.Set, claim *corev1.PersistentVolumeClaim) error {
	if err := checkBindable(ctx, c, claim); err != nil {
		return err
	}
	return plan.Await(ctx, func(ctx context.Context) (string, error) {
		claim, err := c.Kube.CoreV1().PersistentVolumeClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		return Pending(ctx, c, claim)
	})
}

// Pending says what a claim still waits for and why, or fails if that will not come.
func Pending(ctx context.Context, c *client.Set, claim *corev1.PersistentVolumeClaim) (string, error) {
	pending, err := progress(claim)
	if pending == "" {
		return "", err
	}
	return pending + lastWarning(ctx, c, claim), nil
}

func checkBindable(ctx context.Context, c *client.Set, claim *corev1.PersistentVolumeClaim) error {
	name := storagehelpers.GetPersistentVolumeClaimClass(claim)
	if name == "" || claim.Spec.VolumeName != "" || claim.Annotations[storagehelpers.AnnSelectedNode] != "" {
		return nil
	}
	class, err := c.Kube.StorageV1().StorageClasses().Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("claim %s cannot bind: StorageClass %q does not exist", inventory.ClaimKey(claim), name)
	case apierrors.IsForbidden(err):
		// A tenant may wait for a claim without the right to read classes.
		return nil
	case err != nil:
		return fmt.Errorf("read StorageClass %s: %w", name, err)
	case *class.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer:
		return nil
	}
	in, err := inventory.Load(ctx, c, inventory.Pods(claim.Namespace))
	if err == nil && len(in.Users(claim)) == 0 {
		return ErrNoConsumer
	}
	return err
}

// progress says what a claim still waits for, or fails if that will not come.
func progress(claim *corev1.PersistentVolumeClaim) (string, error) {
	key, want := inventory.ClaimKey(claim), claim.Spec.Resources.Requests.Storage()
	switch {
	case !inventory.StaysBound(claim):
		return fmt.Sprintf("claim %s to bind", key), nil
	case claim.Status.Capacity.Storage().Cmp(*want) >= 0:
		return "", nil
	}
	if cause, final := infeasible(claim); final {
		return "", fmt.Errorf("claim %s cannot grow to %s: %s", key, want, cause)
	}
	return fmt.Sprintf("claim %s to grow to %s", key, want), nil
}

// infeasible reports whether the controller has found that a claim's request cannot be met.
func infeasible(claim *corev1.PersistentVolumeClaim) (cause string, final bool) {
	const state = corev1.PersistentVolumeClaimControllerResizeInfeasible
	status, cause := claim.Status, "see its events"
	// The state of an earlier, larger request stays until the controller has seen this one.
	final = status.AllocatedResourceStatuses[corev1.ResourceStorage] == state &&
		status.AllocatedResources.Storage().Equal(*claim.Spec.Resources.Requests.Storage())
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PersistentVolumeClaimControllerResizeError {
			// Kubernetes 1.31 drops both fields, and lets no request be lowered.
			return condition.Message, final || (status.AllocatedResources == nil && condition.Reason == string(state))
		}
	}
	return cause, final
}

func lastWarning(ctx context.Context, c *client.Set, claim *corev1.PersistentVolumeClaim) string {
	// The events only add to a message, so failing to read them is no reason to stop.
	events, _ := inventory.Events(ctx, c, claim)
	for _, event := range events {
		if event.Type == corev1.EventTypeWarning && event.Reason != "ExternalExpanding" {
			return ": " + event.Message
		}
	}
	return ""
}
