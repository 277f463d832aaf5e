package claimlock

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/tools/record"
)

var heldByA = resourcelock.LeaderElectionRecord{HolderIdentity: "a", LeaseDurationSeconds: 10}

func lockFor(s *store) *Lock[pvc] {
	return NewLock(s, s.claim, resourcelock.ResourceLockConfig{Identity: "a"})
}

func TestClientGoElectsWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, recorder := newStore("uid"), record.NewFakeRecorder(10)
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock:          NewLock(s, s.claim, resourcelock.ResourceLockConfig{Identity: "a", EventRecorder: recorder}),
			LeaseDuration: Duration, RenewDeadline: 5 * time.Second, RetryPeriod: time.Second,
			Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
		})
		got, err := Read(s.claim)
		if err != nil || got.HolderIdentity != "a" || got.RenewTime.Sub(got.AcquireTime.Time) < 58*time.Second {
			t.Errorf("after a minute the record is %+v, %v", got, err)
		}
		if event := <-recorder.Events; !strings.Contains(event, "a became leader") {
			t.Errorf("the first event is %q", event)
		}
	})
}

func TestCreateWritesOnlyAFirstRecord(t *testing.T) {
	s := newStore("uid")
	lock := lockFor(s)
	if err := lock.Create(t.Context(), heldByA); err != nil {
		t.Fatal(err)
	}
	if lock.Create(t.Context(), heldByA) == nil {
		t.Error("Create replaced a record")
	}
	s.claim = nil
	if err := lock.Create(t.Context(), heldByA); !apierrors.IsNotFound(err) || s.claim != nil {
		t.Errorf("with no claim: got %v and %v", err, s.claim)
	}
}

func TestLockIsTiedToTheUID(t *testing.T) {
	s := newStore("old")
	lock := lockFor(s)
	if err := lock.Update(t.Context(), heldByA); err != nil {
		t.Fatal(err)
	}
	s.edit(func(c pvc) { c.UID = "new" })
	if _, _, err := lock.Get(t.Context()); !errors.Is(err, ErrReplaced) {
		t.Errorf("Get: got %v", err)
	}
	if lock.Update(t.Context(), heldByA) == nil {
		t.Error("Update wrote to another claim")
	}
	if got, err := Read(s.claim); err != nil || got.HolderIdentity != "" {
		t.Errorf("a record copied to another claim reads as %+v, %v", got, err)
	}
}

func TestLockEndsWhenBound(t *testing.T) {
	s := newStore("uid")
	s.edit(func(c pvc) { c.Spec.VolumeName = "pv" })
	if err := lockFor(s).Update(t.Context(), heldByA); !errors.Is(err, ErrBound) || s.writes > 0 {
		t.Errorf("got %v after %d writes", err, s.writes)
	}
}

func TestLockSurvivesFailedCalls(t *testing.T) {
	s := newStore("uid")
	cached, lock := s.claim, lockFor(s)
	s.down = true
	if _, _, err := lock.Get(t.Context()); !errors.Is(err, errOutage) {
		t.Errorf("Get: got %v", err)
	}
	if err := lock.Update(t.Context(), heldByA); !errors.Is(err, errOutage) {
		t.Errorf("Update: got %v", err)
	}
	s.down = false
	if err := lock.Update(t.Context(), heldByA); err != nil || lock.Describe() != "ns/data" {
		t.Errorf("afterwards: got %v for %q", err, lock.Describe())
	}
	if len(cached.Annotations) > 0 {
		t.Error("the caller's claim was modified")
	}
}
