package claimlock

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

var (
	// ErrReplaced means that the lock's claim was deleted and another took its name.
	ErrReplaced = errors.New("another claim now has this name")
	// ErrBound means that the claim is bound, which ends its lock.
	ErrBound = errors.New("the claim is already bound")
)

// Claim is an object that can be locked.
type Claim interface {
	metav1.Object
	runtime.Object
}

// Claims reads and updates the claims of one namespace. It has no way to
// create one.
type Claims[T Claim] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Update(ctx context.Context, claim T, options metav1.UpdateOptions) (T, error)
}

// Lock is the lock on one claim. It is not safe for concurrent use.
type Lock[T Claim] struct {
	claims Claims[T]
	config resourcelock.ResourceLockConfig
	// claim is the last version seen, which the next update must replace. A
	// failed call leaves it alone: typed clients return an empty object then.
	claim T
}

var _ resourcelock.Interface = (*Lock[*corev1.PersistentVolumeClaim])(nil)

// NewLock returns the lock on claim. It never modifies claim, which may come
// from a cache.
func NewLock[T Claim](claims Claims[T], claim T, config resourcelock.ResourceLockConfig) *Lock[T] {
	return &Lock[T]{claims: claims, config: config, claim: claim}
}

// Get reads the record from the API server.
func (l *Lock[T]) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	claim, err := l.claims.Get(ctx, l.claim.GetName(), metav1.GetOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("read the lock on %s: %w", l.Describe(), err)
	}
	if claim.GetUID() != l.claim.GetUID() {
		return nil, nil, fmt.Errorf("read the lock on %s: %w", l.Describe(), ErrReplaced)
	}
	l.claim = claim
	// A corrupt record reads as free, so that the next update repairs it.
	record, _ := Read(claim)
	return &record, []byte(claim.GetAnnotations()[Annotation]), nil
}

// Create writes the first record on a claim. It fails if the claim does not
// exist or has a holder.
func (l *Lock[T]) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	current, _, err := l.Get(ctx)
	if err != nil {
		return err
	}
	if current.HolderIdentity != "" {
		return fmt.Errorf("lock %s: %s holds it", l.Describe(), current.HolderIdentity)
	}
	return l.Update(ctx, record)
}

// Update replaces the record, provided that the claim has not changed since
// this Lock last saw it.
func (l *Lock[T]) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if bound(l.claim) {
		return fmt.Errorf("lock %s: %w", l.Describe(), ErrBound)
	}
	next, ok := l.claim.DeepCopyObject().(T)
	if !ok {
		return fmt.Errorf("lock %s: a %T does not copy to its own type", l.Describe(), l.claim)
	}
	if err := write(next, record); err != nil {
		return err
	}
	updated, err := l.claims.Update(ctx, next, metav1.UpdateOptions{})
	if err != nil {
		return fmt.Errorf("lock %s: %w", l.Describe(), err)
	}
	l.claim = updated
	return nil
}

// RecordEvent puts an event on the claim.
func (l *Lock[T]) RecordEvent(what string) {
	if l.config.EventRecorder != nil {
		l.config.EventRecorder.Eventf(l.claim, corev1.EventTypeNormal, "ClaimLock", "%s %s", l.config.Identity, what)
	}
}

// Identity returns the name under which this replica holds locks.
func (l *Lock[T]) Identity() string { return l.config.Identity }

// Describe returns the claim's namespace and name.
func (l *Lock[T]) Describe() string { return l.claim.GetNamespace() + "/" + l.claim.GetName() }

func bound(claim Claim) bool {
	volumeClaim, ok := claim.(*corev1.PersistentVolumeClaim)
	return ok && volumeClaim.Spec.VolumeName != ""
}
