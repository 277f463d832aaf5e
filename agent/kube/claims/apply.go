// Package claims creates, updates and lists PersistentVolumeClaims. It works with
// any storage driver. CreateOrUpdate takes two functions that say which parts of
// a claim are the caller's; two ready-made pairs cover labels, and labels with growth.
package claims

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
)

// Result says what CreateOrUpdate did.
type Result string

// The results.
const (
	Created   Result = "created"
	Updated   Result = "updated"
	Unchanged Result = "unchanged"
)

// ErrTerminating means that the claim is being deleted, so that no change to it would last.
var ErrTerminating = errors.New("it is being deleted; try again once it has gone")

// Equal reports whether an existing claim is already as desired. It changes neither.
type Equal func(existing, desired *corev1.PersistentVolumeClaim) bool

// Mutate changes an existing claim to be as desired, or says why it cannot be.
// It is called again, on a fresh copy, after each conflict.
type Mutate func(existing, desired *corev1.PersistentVolumeClaim) error

// Options are the optional parts of CreateOrUpdate.
type Options struct {
	// DryRun has the API server check the write and then drop it.
	DryRun bool
}

// backoff allows for the burst of writes that a claim gets while it is being bound.
var backoff = wait.Backoff{Steps: 10, Duration: 5 * time.Millisecond, Factor: 1.6, Jitter: 1}

// CreateOrUpdate creates the desired claim if there is none of its namespace and
// name. Otherwise it writes nothing if equal holds, and else what mutate makes of
// the claim. It starts over when another writer gets in between. It returns the
// claim as the API server has it, and does not change desired.
func CreateOrUpdate(ctx context.Context, client typedcorev1.PersistentVolumeClaimsGetter,
	desired *corev1.PersistentVolumeClaim, equal Equal, mutate Mutate, options Options,
) (*corev1.PersistentVolumeClaim, Result, error) {
	w := writer{claims: client.PersistentVolumeClaims(desired.Namespace), desired: desired, equal: equal, mutate: mutate}
	if options.DryRun {
		w.dryRun = []string{metav1.DryRunAll}
	}
	var claim *corev1.PersistentVolumeClaim
	var result Result
	err := retry.OnError(backoff, func(err error) bool { return lostRace(result, err) }, func() (err error) {
		claim, result, err = w.attempt(ctx)
		return err
	})
	if err != nil {
		return nil, "", fmt.Errorf("claim %s/%s: %w", desired.Namespace, desired.Name, err)
	}
	return claim, result, nil
}

// lostRace tells another writer's doing from a lasting error. NotFound is a race
// only for an update: for a creation it means that the namespace is missing.
func lostRace(tried Result, err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || tried == Updated && apierrors.IsNotFound(err)
}

type writer struct {
	claims  typedcorev1.PersistentVolumeClaimInterface
	desired *corev1.PersistentVolumeClaim
	equal   Equal
	mutate  Mutate
	dryRun  []string
}

// attempt returns, beside an error, the result that it was trying for.
func (w writer) attempt(ctx context.Context) (*corev1.PersistentVolumeClaim, Result, error) {
	claim, err := w.claims.Get(ctx, w.desired.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		claim, err = w.claims.Create(ctx, w.desired.DeepCopy(), metav1.CreateOptions{DryRun: w.dryRun})
		return claim, Created, err
	case err != nil:
		return nil, Unchanged, err
	case claim.DeletionTimestamp != nil:
		return nil, Unchanged, ErrTerminating
	case w.equal(claim, w.desired):
		return claim, Unchanged, nil
	}
	if err := w.mutate(claim, w.desired); err != nil {
		return nil, Unchanged, err
	}
	claim, err = w.claims.Update(ctx, claim, metav1.UpdateOptions{DryRun: w.dryRun})
	return claim, Updated, err
}
