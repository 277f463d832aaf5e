package claimlock

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
)

const (
	// Duration is how long a record that does not change keeps other replicas
	// away, each counting on its own clock from when it first saw the record.
	Duration = 10 * time.Second
	// turn is how long a replica gives each one ahead of it to take a free lock.
	turn = 2 * time.Second
	// conflictWait is a fallback: the newer claim normally arrives by watch first.
	conflictWait = 500 * time.Millisecond
)

// Options configure a Locker. Only Identity is required.
type Options struct {
	// Identity names this replica.
	Identity string
	// Peers returns the identities of the live replicas, with or without this
	// one. A wrong answer costs time or a collision, never correctness.
	Peers func() []string
	// Events receives an event when a lock is taken over or repaired.
	Events record.EventRecorder
	// Clock is the real one if nil.
	Clock clock.PassiveClock
	// Contended is called each time this replica loses a race to another.
	Contended func()
}

// Locker takes the locks on claims for one replica. It is safe for concurrent
// use on different claims; a work queue never hands one claim to two workers.
type Locker[T Claim] struct {
	options Options

	mu        sync.Mutex
	sightings map[types.UID]*sighting[T]
}

// sighting is what this replica knows about one claim's lock.
type sighting[T Claim] struct {
	// claim is the newest version seen, from the cache or from our own write.
	claim T
	// since is when the claim's present record was first seen, or written.
	since time.Time
	// written says that this process wrote the present record.
	written bool
	// raced says that our last write met a newer version of the claim.
	raced bool
}

// NewLocker returns a Locker that holds nothing yet.
func NewLocker[T Claim](options Options) *Locker[T] {
	if options.Peers == nil {
		options.Peers = func() []string { return nil }
	}
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	if options.Contended == nil {
		options.Contended = func() {}
	}
	return &Locker[T]{options: options, sightings: map[types.UID]*sighting[T]{}}
}

// Acquire takes or keeps the lock on a claim, which may come from a stale
// cache. If wait is zero and err is nil, this replica holds the lock for at
// least half of Duration, and held is the newest known version of the claim,
// not to be modified. Otherwise call again after wait, or when the claim changes.
func (l *Locker[T]) Acquire(ctx context.Context, claims Claims[T], claim T) (held T, wait time.Duration, err error) {
	now := l.options.Clock.Now()
	seen := l.observe(claim, now)
	if seen.written && now.Sub(seen.since) <= Duration/2 {
		return seen.claim, 0, nil
	}
	current, corrupt := Read(seen.claim)
	if wait := l.delay(seen, current.HolderIdentity) - now.Sub(seen.since); wait > 0 {
		return held, wait, nil
	}

	lock := NewLock(claims, seen.claim, resourcelock.ResourceLockConfig{
		Identity: l.options.Identity, EventRecorder: l.options.Events,
	})
	err = lock.Update(ctx, successor(current, l.options.Identity, now))
	if apierrors.IsConflict(err) {
		seen.raced = true
		return held, conflictWait, nil
	}
	if err != nil {
		return held, 0, err
	}
	*seen = sighting[T]{claim: lock.claim, since: now, written: true}

	// Taking a free lock gets no event, which would double its cost in writes.
	if corrupt != nil {
		lock.RecordEvent("replaced a corrupt lock record")
	} else if l.foreign(current.HolderIdentity) {
		lock.RecordEvent("took over from " + current.HolderIdentity + ", whose lock ran out")
	}
	return seen.claim, 0, nil
}

// First reports whether this replica is first in line for a claim. It lets one
// replica speak for all about a claim that is not worth locking.
func (l *Locker[T]) First(claim T) bool {
	return rank(claim.GetUID(), l.options.Identity, l.options.Peers(), "") == 0
}

// Forget drops what is known about a claim that is bound or gone. It writes
// nothing: the record on a bound claim means nothing.
func (l *Locker[T]) Forget(uid types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.sightings, uid)
}

func (l *Locker[T]) observe(claim T, now time.Time) *sighting[T] {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen, ok := l.sightings[claim.GetUID()]
	if !ok {
		seen = &sighting[T]{claim: claim, since: now}
		l.sightings[claim.GetUID()] = seen
	}
	if older(claim, seen.claim) {
		return seen
	}
	if claim.GetAnnotations()[Annotation] != seen.claim.GetAnnotations()[Annotation] {
		if current, _ := Read(claim); seen.raced && l.foreign(current.HolderIdentity) {
			l.options.Contended()
		}
		*seen = sighting[T]{since: now}
	}
	seen.claim = claim
	return seen
}

// delay returns how long a record must stand before this replica replaces it.
func (l *Locker[T]) delay(seen *sighting[T], holder string) time.Duration {
	if holder == l.options.Identity {
		return 0
	}
	queueing := turn * time.Duration(rank(seen.claim.GetUID(), l.options.Identity, l.options.Peers(), holder))
	if holder == "" {
		return queueing
	}
	return Duration + queueing
}

func (l *Locker[T]) foreign(holder string) bool {
	return holder != "" && holder != l.options.Identity
}

// successor returns the record with which identity takes or renews a lock.
func successor(current resourcelock.LeaderElectionRecord, identity string, now time.Time) resourcelock.LeaderElectionRecord {
	next := current
	next.HolderIdentity = identity
	next.LeaseDurationSeconds = int(Duration / time.Second)
	next.RenewTime = metav1.NewTime(now)
	if current.HolderIdentity != identity {
		next.AcquireTime = next.RenewTime
		if current.HolderIdentity != "" {
			next.LeaderTransitions++
		}
	}
	return next
}

func older(a, b metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order < 0
}
