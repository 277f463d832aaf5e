package claim

import (
	"errors"
	"maps"
	"slices"
)

// Each link between a pod and its volume breaks with an error of its own.
var (
	// ErrClaimMissing means that the pod names a claim that does not exist.
	ErrClaimMissing = errors.New("the claim does not exist")
	// ErrClaimUnbound means that the claim has no volume yet.
	ErrClaimUnbound = errors.New("the claim is not bound")
	// ErrVolumeMissing means that the claim's PersistentVolume does not exist.
	ErrVolumeMissing = errors.New("the PersistentVolume does not exist")
	// ErrNoClaimRef means that the PersistentVolume names no claim.
	ErrNoClaimRef = errors.New("the PersistentVolume has no claimRef")
	// ErrWrongUID means that the PersistentVolume belongs to another claim, which
	// may have had the same name.
	ErrWrongUID = errors.New("the PersistentVolume's claimRef has another UID")
	// ErrNotPodsVolume means that none of the pod's claims leads to the volume.
	ErrNotPodsVolume = errors.New("the pod does not use this volume")
)

var reasons = map[error]string{
	ErrClaimMissing:  "ClaimMissing",
	ErrClaimUnbound:  "ClaimUnbound",
	ErrVolumeMissing: "VolumeMissing",
	ErrNoClaimRef:    "NoClaimRef",
	ErrWrongUID:      "WrongClaimUID",
	ErrNotPodsVolume: "NotPodsVolume",
}

// Reasons returns all that Reason can.
func Reasons() []string { return slices.Sorted(maps.Values(reasons)) }

// Reason returns the event reason for a broken link. It returns "" for any other
// error, such as one that kept the check from being made.
func Reason(err error) string {
	for broken, reason := range reasons {
		if errors.Is(err, broken) {
			return reason
		}
	}
	return ""
}
