// Package condition reads the state of nodes and pods, so that the controller and
// the commands agree on what counts as ready or ended.
package condition

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// NodeReady reports whether there is a node, and its kubelet is known to be alive.
func NodeReady(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// PodReady reports whether there is a pod, and it is ready and not being deleted.
func PodReady(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
}

// PodEnded reports whether a pod's containers have stopped for good.
func PodEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
