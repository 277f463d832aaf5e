package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Move asks for a claim's volume to be taken to another node or pool.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=stowage
type Move struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
}

// MoveList is a list of Moves.
//
// +kubebuilder:object:root=true
type MoveList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Move `json:"items"`
}
