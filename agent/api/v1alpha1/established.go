package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// establishedAnnotation is not in the status, which backups drop, nor in the
// spec, where setting it would cost each claim one more answer from its node.
const establishedAnnotation = Driver + "/established"

// Establish marks a Volume or Snapshot whose copy has existed. Its node then
// never makes the copy anew, and the controller never abandons it.
func Establish(object metav1.Object) {
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[establishedAnnotation] = "true"
	object.SetAnnotations(annotations)
}

// IsEstablished reports whether Establish has marked the object.
func IsEstablished(object metav1.Object) bool {
	_, marked := object.GetAnnotations()[establishedAnnotation]
	return marked
}
