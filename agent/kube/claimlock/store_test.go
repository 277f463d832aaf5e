package claimlock

import (
	"context"
	"errors"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

type pvc = *corev1.PersistentVolumeClaim

var errOutage = errors.New("the API server is down")

// store holds one claim with the API server's compare-and-swap, and fails on demand.
type store struct {
	claim  pvc
	writes int
	// down fails calls; loseAnswer fails an update after making it.
	down, loseAnswer bool
}

func newStore(uid types.UID) *store {
	return &store{claim: &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "data", UID: uid, ResourceVersion: "9"},
	}}
}

func (s *store) Get(context.Context, string, metav1.GetOptions) (pvc, error) {
	switch {
	case s.down:
		return &corev1.PersistentVolumeClaim{}, errOutage
	case s.claim == nil:
		return &corev1.PersistentVolumeClaim{}, apierrors.NewNotFound(corev1.Resource("claims"), "data")
	}
	return s.claim.DeepCopy(), nil
}

func (s *store) Update(ctx context.Context, claim pvc, _ metav1.UpdateOptions) (pvc, error) {
	current, err := s.Get(ctx, claim.Name, metav1.GetOptions{})
	if err != nil {
		return current, err
	}
	if claim.ResourceVersion != current.ResourceVersion || claim.UID != current.UID {
		return &corev1.PersistentVolumeClaim{}, apierrors.NewConflict(corev1.Resource("claims"), claim.Name, errors.New("stale"))
	}
	s.writes++
	s.edit(func(stored pvc) { *stored = *claim.DeepCopy() })
	if s.loseAnswer {
		return &corev1.PersistentVolumeClaim{}, errOutage
	}
	return s.claim.DeepCopy(), nil
}

// edit is someone else's write.
func (s *store) edit(change func(pvc)) {
	version, _ := strconv.Atoi(s.claim.ResourceVersion)
	s.claim = s.claim.DeepCopy()
	change(s.claim)
	s.claim.ResourceVersion = strconv.Itoa(version + 1)
}
