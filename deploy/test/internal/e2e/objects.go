//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

// Class creates a WaitForFirstConsumer class for this test, and returns its name.
func (c *Test) Class(parameters map[string]string, edits ...func(*storagev1.StorageClass)) string {
	c.t.Helper()
	classes := c.Kube.StorageV1().StorageClasses()
	class := Must(classes.Create(c.Ctx, edited(&storagev1.StorageClass{
		ObjectMeta:           metav1.ObjectMeta{GenerateName: c.Namespace + "-"},
		Provisioner:          v1alpha1.Driver,
		Parameters:           parameters,
		VolumeBindingMode:    new(storagev1.VolumeBindingWaitForFirstConsumer),
		AllowVolumeExpansion: new(true),
	}, edits), metav1.CreateOptions{}))(c.t)
	c.t.Cleanup(func() { c.NoError(ignoreNotFound(classes.Delete(c.Ctx, class.Name, metav1.DeleteOptions{}))) })
	return class.Name
}

// NewClaim returns a ReadWriteOnce claim.
func NewClaim(name, class, size string, edits ...func(*corev1.PersistentVolumeClaim)) *corev1.PersistentVolumeClaim {
	return edited(&corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class,
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)},
			},
		},
	}, edits)
}

// Block makes a claim ask for a raw block volume.
func Block(claim *corev1.PersistentVolumeClaim) {
	claim.Spec.VolumeMode = new(corev1.PersistentVolumeBlock)
}

// Claim creates what NewClaim returns.
func (c *Test) Claim(name, class, size string, edits ...func(*corev1.PersistentVolumeClaim)) *corev1.PersistentVolumeClaim {
	c.t.Helper()
	claim := Must(c.Claims().Create(c.Ctx, NewClaim(name, class, size, edits...), metav1.CreateOptions{}))(c.t)
	c.handles.add("pvc-" + string(claim.UID))
	return claim
}

// NewPod returns an idle busybox pod that has a claim at /data, unless claim is empty.
func NewPod(name, claim string, edits ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{
			Containers:                    []corev1.Container{{Name: "main", Image: Busybox.Name}},
			TerminationGracePeriodSeconds: new(int64(1)),
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
		},
	}
	// With no grace the object would go at once, while the pod still has its mounts.
	Script("trap exit TERM; sleep inf & wait")(pod)
	if claim != "" {
		WithClaim(claim, "/data")(pod)
	}
	return edited(pod, edits)
}

// OnNode makes the scheduler choose one node.
func OnNode(node string) func(*corev1.Pod) {
	term := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
		{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
	}}
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
		}}
	}
}

// Script makes a pod run a shell script.
func Script(script string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.Containers[0].Command = []string{"sh", "-c", script} }
}

// WithImage replaces a pod's image.
func WithImage(name string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = name }
}

// WithClaim mounts one more claim.
func WithClaim(claim, path string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		name, container := fmt.Sprintf("volume%d", len(pod.Spec.Volumes)), &pod.Spec.Containers[0]
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path})
	}
}

// AsDevice gives a pod its first claim as the device /dev/data.
func AsDevice(pod *corev1.Pod) {
	container := &pod.Spec.Containers[0]
	container.VolumeDevices = []corev1.VolumeDevice{{Name: container.VolumeMounts[0].Name, DevicePath: "/dev/data"}}
	container.VolumeMounts = container.VolumeMounts[1:]
}

// ReadOnly asks the driver, and not the container runtime, to make the first claim read-only.
func ReadOnly(pod *corev1.Pod) { pod.Spec.Volumes[0].PersistentVolumeClaim.ReadOnly = true }

// Pod creates what NewPod returns.
func (c *Test) Pod(name, claim string, edits ...func(*corev1.Pod)) *corev1.Pod {
	c.t.Helper()
	return Must(c.Pods().Create(c.Ctx, NewPod(name, claim, edits...), metav1.CreateOptions{}))(c.t)
}

// Run creates a pod and waits until it is ready.
func (c *Test) Run(name, claim string, edits ...func(*corev1.Pod)) *corev1.Pod {
	c.t.Helper()
	c.Pod(name, claim, edits...)
	return c.Running(name)
}

// Running waits until a pod exists and is ready.
func (c *Test) Running(name string) (pod *corev1.Pod) {
	c.t.Helper()
	c.Eventually("the pod "+name+" to run", func() (err error) {
		if pod, err = c.Pods().Get(c.Ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		return isReady(pod)
	})
	return pod
}

func isReady(pod *corev1.Pod) error {
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	if !ready || pod.DeletionTimestamp != nil {
		return fmt.Errorf("%s is %s, and not ready", pod.Name, pod.Status.Phase)
	}
	return nil
}

// Bound waits until a claim is bound, and returns its PersistentVolume.
func (c *Test) Bound(name string) (pv *corev1.PersistentVolume) {
	c.t.Helper()
	c.Eventually("the claim "+name+" to be bound", func() error {
		claim, err := c.Claims().Get(c.Ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if claim.Status.Phase != corev1.ClaimBound {
			return fmt.Errorf("it is %s", claim.Status.Phase)
		}
		// The provisioner sets the phase ahead of a binder that has fallen behind, and that one has yet to write.
		if !metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnBindCompleted) {
			return errors.New("the binder has not completed the binding")
		}
		pv, err = c.Kube.CoreV1().PersistentVolumes().Get(c.Ctx, claim.Spec.VolumeName, metav1.GetOptions{})
		return err
	})
	if pv.Spec.CSI != nil {
		c.handles.add(pv.Spec.CSI.VolumeHandle)
	}
	return pv
}

// VolumeOf waits for the active copy of a claim's volume.
func (c *Test) VolumeOf(claim string) (found *v1alpha1.Volume) {
	c.t.Helper()
	options := metav1.ListOptions{FieldSelector: "spec.handle=" + c.Bound(claim).Spec.CSI.VolumeHandle}
	c.Eventually("the active Volume of "+claim, func() error {
		copies, err := c.Volumes.List(c.Ctx, options)
		if err != nil {
			return err
		}
		active := slices.DeleteFunc(copies.Items, func(v v1alpha1.Volume) bool { return v.Spec.Role != v1alpha1.Active })
		if len(active) != 1 {
			return fmt.Errorf("%d copies are active", len(active))
		}
		found = &active[0]
		return nil
	})
	return found
}

// DeletePod deletes pods and waits until they are gone.
func (c *Test) DeletePod(names ...string) {
	c.t.Helper()
	deleteAndWait(c, c.Pods(), names)
}

// DeleteClaim deletes claims and waits until they are gone.
func (c *Test) DeleteClaim(names ...string) {
	c.t.Helper()
	deleteAndWait(c, c.Claims(), names)
}

type deleter[T metav1.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// deleteAndWait goes by UID, since a controller may reuse a name at once.
func deleteAndWait[T metav1.Object](c *Test, client deleter[T], names []string) {
	c.t.Helper()
	var deleted []T
	for _, name := range names {
		deleted = append(deleted, Must(client.Get(c.Ctx, name, metav1.GetOptions{}))(c.t))
		c.NoError(ignoreNotFound(client.Delete(c.Ctx, name, metav1.DeleteOptions{})))
	}
	for _, old := range deleted {
		c.Eventually(old.GetName()+" to go", func() error {
			current, err := client.Get(c.Ctx, old.GetName(), metav1.GetOptions{})
			if err == nil && current.GetUID() == old.GetUID() {
				return fmt.Errorf("it is still there, with the finalizers %q", current.GetFinalizers())
			}
			return ignoreNotFound(err)
		})
	}
}

func edited[T any](object *T, edits []func(*T)) *T {
	for _, edit := range edits {
		edit(object)
	}
	return object
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
