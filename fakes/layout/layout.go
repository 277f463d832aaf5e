// Package layout builds the objects of a cluster that has nodes, pools, bound
// claims and pods, for the tests of what decides where volumes go.
package layout

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

// Namespace is that of all claims and pods.
const Namespace = "shop"

// Cluster converts to the input of a placement.
type Cluster struct {
	Namespaces        []*corev1.Namespace
	Nodes             []*corev1.Node
	Pods              []*corev1.Pod
	StatefulSets      []*appsv1.StatefulSet
	Claims            []*corev1.PersistentVolumeClaim
	PersistentVolumes []*corev1.PersistentVolume
	Volumes           []*v1alpha1.Volume
	Pools             []*v1alpha1.Pool
}

// AddNode adds a ready node, whose label "host" is its name.
func (c *Cluster) AddNode(name string) {
	c.Nodes = append(c.Nodes, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"host": name}},
		Status: corev1.NodeStatus{
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")},
		},
	})
}

// Node returns one that was added.
func (c *Cluster) Node(name string) *corev1.Node {
	return c.Nodes[slices.IndexFunc(c.Nodes, func(n *corev1.Node) bool { return n.Name == name })]
}

// AddPool adds an online pool for images.
func (c *Cluster) AddPool(node, name, available string) {
	c.Pools = append(c.Pools, &v1alpha1.Pool{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.PoolName(node, name)},
		Spec:       v1alpha1.PoolSpec{Node: node, Name: name},
		Status: v1alpha1.PoolStatus{
			Online: true, Available: resource.MustParse(available), Backends: []v1alpha1.PoolBackend{{Name: "image", Enforced: true}},
		},
	})
}

// Pool returns one that was added.
func (c *Cluster) Pool(node, name string) *v1alpha1.Pool {
	return c.Pools[slices.IndexFunc(c.Pools, func(p *v1alpha1.Pool) bool { return p.Name == v1alpha1.PoolName(node, name) })]
}

// AddClaim adds a bound claim, and returns its Volume.
func (c *Cluster) AddClaim(name, node, pool, size string) *v1alpha1.Volume {
	handle, uid, bytes := "pvc-"+name, types.UID(name), resource.MustParse(size)
	c.Claims = append(c.Claims, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name, UID: uid},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: handle},
	})
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: handle}}
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: Namespace, Name: name, UID: uid}
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.Driver, VolumeHandle: handle}
	pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "host", Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
	}}}}
	v := &v1alpha1.Volume{
		ObjectMeta: metav1.ObjectMeta{Name: handle},
		Spec: v1alpha1.VolumeSpec{
			Location: v1alpha1.Location{Handle: handle, Node: node, Pool: pool},
			Storage:  v1alpha1.Storage{Backend: "image", Size: bytes},
			Role:     v1alpha1.Active,
		},
		Status: v1alpha1.VolumeStatus{Outcome: v1alpha1.Outcome{Phase: v1alpha1.Ready}, Size: &bytes},
	}
	c.PersistentVolumes, c.Volumes = append(c.PersistentVolumes, pv), append(c.Volumes, v)
	return v
}

// AddIncoming starts a move, whose UID is the volume's handle, and returns its target.
func (c *Cluster) AddIncoming(source *v1alpha1.Volume, node string) *v1alpha1.Volume {
	source.Labels = map[string]string{v1alpha1.MoveLabel: source.Spec.Handle}
	v := source.DeepCopy()
	v.Name, v.Spec.Epoch, v.Spec.Node, v.Spec.Role = v1alpha1.VolumeName(v.Spec.Handle, 1), 1, node, v1alpha1.Incoming
	c.Volumes = append(c.Volumes, v)
	return v
}

// AddPod adds a pod that has a controller, and whose label "app" is its name.
func (c *Cluster) AddPod(name, node string, claims ...string) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: node}, ObjectMeta: metav1.ObjectMeta{
		Namespace: Namespace, Name: name, Labels: map[string]string{"app": name},
		OwnerReferences: []metav1.OwnerReference{{Controller: new(true)}},
	}}
	for _, claim := range claims {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}})
	}
	c.Pods = append(c.Pods, pod)
	return pod
}
