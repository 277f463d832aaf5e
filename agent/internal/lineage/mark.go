package lineage

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

// Mark is what a Volume remembers of the move that has it.
type Mark struct {
	// Move is the Move's name, in the claim's namespace.
	Move             string                  `json:"move"`
	Claim            v1alpha1.ClaimReference `json:"claim"`
	PersistentVolume string                  `json:"persistentVolume"`
	// Target tells the new copy from the old one.
	Target bool `json:"target,omitempty"`
	// From is the source's epoch, which a target that is filled from a snapshot does not name.
	From int64 `json:"from,omitempty"`
	// Returned says that a source has been given back, and so is never retired.
	Returned bool `json:"returned,omitempty"`
	// Saved is the PersistentVolume, for as long as it is being replaced.
	Saved *corev1.PersistentVolume `json:"saved,omitempty"`
}

// MarkOf returns the zero mark for a Volume that no move has.
func MarkOf(v *v1alpha1.Volume) Mark {
	var m Mark
	if v == nil || json.Unmarshal([]byte(v.Annotations[v1alpha1.MoveLabel]), &m) != nil {
		return Mark{}
	}
	return m
}

// Put writes the mark on a Volume.
func (m Mark) Put(v *v1alpha1.Volume) {
	// Nothing in a mark can fail to encode.
	text, _ := json.Marshal(m)
	metav1.SetMetaDataAnnotation(&v.ObjectMeta, v1alpha1.MoveLabel, string(text))
}

// Saves reports whether a move keeps a PersistentVolume on a Volume, from which it makes that again.
func Saves(v *v1alpha1.Volume) bool { return MarkOf(v).Saved != nil && v.Spec.Order == nil }

// Rebinding reports whether a move is in the middle of replacing the PersistentVolume, and can finish that.
func (l Lineage) Rebinding() bool {
	return !l.NeedsRecovery() && slices.ContainsFunc(l.Copies, func(c *Copy) bool { return Saves(c.Volume) })
}
