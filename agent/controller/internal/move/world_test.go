package move

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/placement"
	"stowage.dev/stowage/agent/internal/rebind"
	"stowage.dev/stowage/agent/internal/snapshotapi"
)

// A world is a move's objects, with just enough of the nodes and of Kubernetes to
// answer its steps. Volumes are keyed by their names, and the rest by their claims'.
type world struct {
	move    *v1alpha1.Move
	volumes map[string]*v1alpha1.Volume
	claims  map[string]*corev1.PersistentVolumeClaim
	pvs     map[string]*corev1.PersistentVolume
	// pods have all of the claims. mounted says whether they have started.
	pods    []*corev1.Pod
	mounted bool
	// offline holds the nodes whose pools are, and down those that do not answer at all.
	offline, down map[string]bool
	obstacle      error
	serial        int
	rollsBack     bool
	kept          kept
	// outOfService is said of node "old", and hasStandby of every claim.
	outOfService, hasStandby bool
}

// newWorld returns a move of some claims from node "old" to node "new", just started.
func newWorld(claims ...string) *world {
	w := &world{
		move: &v1alpha1.Move{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "move", UID: "move-uid"},
			Status:     v1alpha1.MoveStatus{Phase: v1alpha1.MoveCopying},
		},
		volumes: map[string]*v1alpha1.Volume{},
		claims:  map[string]*corev1.PersistentVolumeClaim{}, pvs: map[string]*corev1.PersistentVolume{},
		pods: []*corev1.Pod{ownedPod("app")}, mounted: true, offline: map[string]bool{}, down: map[string]bool{},
	}
	size := resource.MustParse("1Gi")
	for _, name := range claims {
		w.claims[name] = &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name + "-uid")},
			Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: name},
			Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
		}
		w.create(name, rebind.Binding{Node: "old"}.Remake(&corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: []string{"kept"}},
			Spec: corev1.PersistentVolumeSpec{
				PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{}},
				ClaimRef:                      &corev1.ObjectReference{Namespace: "shop", Name: name, UID: w.claims[name].UID},
				PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			},
		}))
		w.pvs[name].Status.Phase = corev1.VolumeBound
		v := &v1alpha1.Volume{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       v1alpha1.VolumeSpec{Location: v1alpha1.Location{Handle: name, Node: "old"}, Role: v1alpha1.Active},
			Status:     v1alpha1.VolumeStatus{Outcome: v1alpha1.Outcome{Phase: v1alpha1.Ready}, Role: v1alpha1.Active, Size: &size},
		}
		source, target := marked(w.move, placement.Part{
			Claim: w.claims[name], Pool: &v1alpha1.Pool{Spec: v1alpha1.PoolSpec{Node: "new"}}, Source: v, Copies: w.lineageOf(name, v),
		})
		w.volumes[source.Name], w.volumes[target.Name] = source, target
	}
	return w
}

func ownedPod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{{Controller: new(true)}}}}
}

func (w *world) create(name string, pv *corev1.PersistentVolume) {
	w.serial++
	pv.UID, pv.ResourceVersion = types.UID(strconv.Itoa(w.serial)), strconv.Itoa(w.serial)
	w.pvs[name] = pv
}

func (w *world) lineageOf(handle string, volumes ...*v1alpha1.Volume) lineage.Lineage {
	var pools []*v1alpha1.Pool
	for _, node := range []string{"old", "new"} {
		pools = append(pools, &v1alpha1.Pool{Spec: v1alpha1.PoolSpec{Node: node}, Status: v1alpha1.PoolStatus{Online: !w.offline[node]}})
	}
	return lineage.Of(handle, volumes, pools, func(node string) bool { return !w.down[node] })
}

func (w *world) observe() state {
	var volumes []v1alpha1.Volume
	for _, v := range w.volumes {
		if _, ok := keyOfVolume(v); ok {
			volumes = append(volumes, *v.DeepCopy())
		}
	}
	s := state{move: w.move, parts: partsOf(volumes), obstacle: w.obstacle, kept: w.kept}
	for _, p := range s.parts {
		p.claim, p.pv, p.pods = w.claims[p.name].DeepCopy(), w.pvs[p.name].DeepCopy(), slices.Clone(w.pods)
		p.sourceOff, p.hasStandby = w.outOfService, w.hasStandby
		p.copies = w.lineageOf(p.name, p.volumes()...)
		for _, v := range p.volumes() {
			if w.down[v.Spec.Node] {
				p.downNode = v.Spec.Node
			}
		}
	}
	return s
}

// pass reports a decision and takes its first steps, as if the controller then died.
func (w *world) pass(steps int) decision {
	s := w.observe()
	d := decide(s)
	var wish v1alpha1.MoveSpec
	if w.move != nil {
		w.move.Status, wish = statusOf(s, d), w.move.Spec
	}
	if len(d.evict) > 0 {
		w.stopPods()
	}
	if d.keep && steps > 0 {
		if w.mounted {
			panic("the present data is kept while a pod can still change it")
		}
		w.kept.Set = &snapshotapi.Set{}
	}
	for _, next := range d.steps[:min(steps, len(d.steps))] {
		w.take(next, wish)
	}
	return d
}

func (w *world) stopPods() { w.pods, w.mounted = nil, false }

func (w *world) take(s step, wish v1alpha1.MoveSpec) {
	switch name, pv := s.part.name, w.pvs[s.part.name]; {
	case s.action == removePersistentVolume && !metav1.HasAnnotation(pv.ObjectMeta, rebind.ReplacingAnnotation):
		// The step's first write is all that it gets done this time.
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, rebind.ReplacingAnnotation, "true")
		pv.Spec.PersistentVolumeReclaimPolicy, pv.ResourceVersion = corev1.PersistentVolumeReclaimRetain, "later"
	case s.action == removePersistentVolume:
		delete(w.pvs, name)
		if claim := w.claims[name]; claim != nil {
			claim.Status.Phase = corev1.ClaimLost
		}
	case s.action == createPersistentVolume:
		w.create(name, s.binding.Remake(lineage.MarkOf(s.binding.savedOn).Saved))
	case s.action == leaveTarget:
		delete(w.volumes, s.part.target.Name)
	case s.action == nudgeClaim:
		w.claims[name].Status.Phase = corev1.ClaimBound
	default:
		v := s.edited(wish)
		v.Generation++
		w.volumes[v.Name] = v
	}
}

// answer is one look of a node at one Volume.
func (w *world) answer(name string) {
	v := w.volumes[name]
	switch {
	case v == nil || w.down[v.Spec.Node]:
		return
	case w.offline[v.Spec.Node]:
		v.Status.Reason, v.Status.ObservedGeneration = v1alpha1.ReasonOffline, v.Generation
		return
	case v.Spec.Order != nil:
		delete(w.volumes, name)
	case v.Spec.Role == v1alpha1.Incoming && !v.Spec.Source.Final:
		v.Status.Phase = v1alpha1.Copied
	default:
		v.Status.Phase, v.Status.Sealed = v1alpha1.Ready, v.Spec.Sealed && !w.mounted
	}
	if w.kept.Set != nil && name == "a" {
		w.kept.Ready = true
	}
	v.Status.Role, v.Status.Reason, v.Status.ObservedGeneration = v.Spec.Role, "", v.Generation
}

// bind is Kubernetes' look at one PersistentVolume, and then the reclaiming loop's.
func (w *world) bind(name string) {
	pv := w.pvs[name]
	if pv == nil {
		return
	}
	if pv.Status.Phase = corev1.VolumeBound; w.claims[name] == nil {
		pv.Status.Phase = corev1.VolumeReleased
	}
	if !rebind.Reclaiming(pv) {
		return
	}
	copies := w.copiesOf(name)
	for _, v := range copies {
		v.Spec.Order = v.Spec.OrderTo(v1alpha1.Erase)
	}
	if len(copies) == 0 {
		delete(w.pvs, name)
	}
}

func (w *world) copiesOf(handle string) []*v1alpha1.Volume {
	return slices.DeleteFunc(slices.Collect(maps.Values(w.volumes)), func(v *v1alpha1.Volume) bool { return v.Spec.Handle != handle })
}

// react lets everyone but the controller have one turn.
func (w *world) react() {
	for name := range w.volumes {
		w.answer(name)
	}
	for name := range w.pvs {
		w.bind(name)
	}
}

// until runs the move up to the decision to take a step, or the first in a phase.
func (w *world) until(goal string) *world {
	for range 100 {
		d := decide(w.observe())
		if string(d.phase) == goal || slices.ContainsFunc(d.steps, func(s step) bool { return string(s.action) == goal }) {
			return w
		}
		w.pass(max(1, len(d.steps)))
		w.react()
	}
	panic(fmt.Sprintf("the move never came to %q: %+v", goal, w.move.Status))
}
