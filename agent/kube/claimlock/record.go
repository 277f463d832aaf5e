// Package claimlock divides claims among controller replicas. The lock on a
// claim is a leader-election record in one of its annotations, taken by
// compare-and-swap. Lock is that record as client-go's resourcelock.Interface;
// Locker runs the election for any number of claims from a work queue, with no
// goroutine or watch of its own. The lock only saves work: whatever is done
// under it must be safe to do twice.
package claimlock

import (
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// Annotation is the key under which a claim carries its lock.
const Annotation = "stowage.dev/lock"

// ErrCorrupt means that a claim's annotation is not a lock record.
var ErrCorrupt = errors.New("the lock record is corrupt")

// stored is the annotation's content. Backups and copied manifests carry
// annotations over to new claims, so it names the claim that it was written on.
type stored struct {
	Holder      string      `json:"holderIdentity"`
	Seconds     int         `json:"leaseDurationSeconds"`
	Acquired    metav1.Time `json:"acquireTime"`
	Renewed     metav1.Time `json:"renewTime"`
	Transitions int         `json:"leaderTransitions"`
	Claim       types.UID   `json:"claimUID"`
}

// Read returns the lock record on a claim. The record has no holder if the
// claim was never locked, if it was written for another claim, or if the error
// is ErrCorrupt. Its times come from the holder's clock and are for people only.
func Read(claim metav1.Object) (resourcelock.LeaderElectionRecord, error) {
	text, ok := claim.GetAnnotations()[Annotation]
	if !ok {
		return resourcelock.LeaderElectionRecord{}, nil
	}
	var s stored
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return resourcelock.LeaderElectionRecord{}, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	if s.Claim != claim.GetUID() {
		return resourcelock.LeaderElectionRecord{}, nil
	}
	return resourcelock.LeaderElectionRecord{
		HolderIdentity:       s.Holder,
		LeaseDurationSeconds: s.Seconds,
		AcquireTime:          s.Acquired,
		RenewTime:            s.Renewed,
		LeaderTransitions:    s.Transitions,
	}, nil
}

func write(claim metav1.Object, record resourcelock.LeaderElectionRecord) error {
	text, err := json.Marshal(stored{
		Holder:      record.HolderIdentity,
		Seconds:     record.LeaseDurationSeconds,
		Acquired:    record.AcquireTime,
		Renewed:     record.RenewTime,
		Transitions: record.LeaderTransitions,
		Claim:       claim.GetUID(),
	})
	if err != nil {
		return fmt.Errorf("encode the lock record: %w", err)
	}
	annotations := claim.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[Annotation] = string(text)
	claim.SetAnnotations(annotations)
	return nil
}
