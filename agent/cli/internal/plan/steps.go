package plan

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

const pollInterval = 200 * time.Millisecond

// Await calls check until that returns an error, or "" for done. Any other text
// says what it is still waiting for, and is the error if ctx ends first.
func Await(ctx context.Context, check func(context.Context) (string, error)) error {
	pending := "the API server"
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		now, err := check(ctx)
		if err != nil {
			return false, err
		}
		pending = now
		return pending == "", nil
	})
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("timed out waiting for %s", pending)
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted while waiting for %s", pending)
	}
	return err
}

// Client reads and changes objects of one kind. The typed clients fit.
type Client[T metav1.Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Update(ctx context.Context, object T, options metav1.UpdateOptions) (T, error)
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

// Edit changes the newest version of an object. It fails if another object has
// taken the name since the plan was made.
func Edit[T metav1.Object](ctx context.Context, objects Client[T], planned T, change func(T) error) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		object, err := objects.Get(ctx, planned.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		if object.GetUID() != planned.GetUID() {
			return fmt.Errorf("%s has been replaced since the plan was made; run the command again", planned.GetName())
		}
		if err := change(object); err != nil {
			return err
		}
		_, err = objects.Update(ctx, object, metav1.UpdateOptions{})
		return err
	})
}

// Delete deletes an object, but never a later one of the same name.
func Delete[T metav1.Object](ctx context.Context, objects Client[T], planned T, options metav1.DeleteOptions) error {
	options.Preconditions = metav1.NewUIDPreconditions(string(planned.GetUID()))
	err := objects.Delete(ctx, planned.GetName(), options)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// AwaitGone waits until no object has the name and UID. While one does, why says
// what that is waiting for.
func AwaitGone[T metav1.Object](ctx context.Context, objects Client[T], name string, uid types.UID, why func(T) string) error {
	return Await(ctx, func(ctx context.Context) (string, error) {
		object, err := objects.Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err), err == nil && object.GetUID() != uid:
			return "", nil
		case err != nil:
			return "", err
		}
		return why(object), nil
	})
}

// Finalizers is a why for AwaitGone.
func Finalizers[T metav1.Object](object T) string {
	return fmt.Sprintf("%s to go; its finalizers are %v", object.GetName(), object.GetFinalizers())
}

// Retain sets a PersistentVolume's policy, so that losing its claim erases nothing.
func Retain(ctx context.Context, volumes Client[*corev1.PersistentVolume], pv *corev1.PersistentVolume) error {
	return Edit(ctx, volumes, pv, func(pv *corev1.PersistentVolume) error {
		pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		return nil
	})
}
