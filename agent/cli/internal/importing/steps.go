package importing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/output"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/rebind"
)

// A copier fills the new volume. Each method can be repeated, also after a later one.
type copier interface {
	// copyBulk makes the Volume, and copies what it can while the old claim is open to pods.
	copyBulk(context.Context) error
	// copyRest follows the fence. It makes the copy exact, and leaves a PersistentVolume
	// that is reserved for the successor by name, and so cannot be released.
	copyRest(context.Context) error
	// tidy follows the successor's binding, and removes the marks of an unfinished import.
	tidy(context.Context) error
	// isFinished reports whether a copy is past its last pass. Its PersistentVolume may be nil.
	isFinished(*v1alpha1.Volume, *corev1.PersistentVolume) bool
}

// hopeless marks a failure after which the copy is of no use to the next run.
type hopeless struct{ error }

func (im *importer) addSteps() {
	spec, name := im.volume.Spec, inventory.ClaimKey(im.successor)
	im.Add(fmt.Sprintf("set PersistentVolume %s to Retain", im.original.Name), im.retain)
	text := fmt.Sprintf("copy %s on %s into a new volume of %s in pool %s", Place(im.original), spec.Node, &spec.Size, spec.Pool)
	if !isDirectory(im.original) {
		text += ", through pod " + im.temporary("") + " and two temporary claims"
	}
	im.Add(text, im.copier.copyBulk)
	if im.old != nil {
		im.Add(fmt.Sprintf("delete claim %s, holding on to its name", name), im.fence)
	}
	im.Add("copy whatever has changed, and create PersistentVolume "+spec.Handle, im.copier.copyRest)
	im.Add(fmt.Sprintf("create claim %s anew, with class %s", name, spec.StorageClass), im.replaceClaim)
	im.noteOriginal()
	im.noteLosses()
}

// addLastStep ends an import whose new claim has another copy by now. The other steps
// would make the first one again, or put it back to use.
func (im *importer) addLastStep() {
	im.Add(fmt.Sprintf("end the import of claim %s, whose volume has moved on since", inventory.ClaimKey(im.successor)), func(ctx context.Context) error {
		if err := (podCopier{im}).deleteClaim(ctx, source); err != nil {
			return err
		}
		// A take-over keeps the first copy's Volume.
		first, err := client.Lookup(ctx, im.client.Volumes().Get, im.handle())
		if first != nil {
			err = plan.Edit(ctx, im.client.Volumes(), first, func(v *v1alpha1.Volume) error {
				delete(v.Annotations, filling)
				v.Spec.Source = nil
				return nil
			})
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		return im.supersede(ctx)
	})
	im.noteOriginal()
}

func (im *importer) noteOriginal() {
	im.Notef("The original of %s keeps its data until you run `stowage discard %s`.", im.successor.Name, im.original.Name)
}

// noteLosses says what the old claim has that the new one does not get.
func (im *importer) noteLosses() {
	name, handle := im.successor.Name, class.Handle(im.original)
	if handle != "" && slices.ContainsFunc(im.Snapshots, func(s *v1alpha1.Snapshot) bool { return s.Spec.Source == handle }) {
		im.Notef("The snapshots of %s stay. They can be restored into other claims, but the new claim cannot be rolled back to them.", name)
	}
	if im.Standby(im.successor.Namespace, name) != nil {
		im.Notef("The standby of %s is erased. Unless the new class has standbys, ask for another with `stowage standby %[1]s -n %s`.", name, im.successor.Namespace)
	}
	if im.old != nil && ptr.Deref(im.old.Spec.VolumeAttributesClassName, "") != "" {
		im.Notef("The new claim %s has no VolumeAttributesClass; the old one has %s.", name, *im.old.Spec.VolumeAttributesClassName)
	}
}

func (im *importer) claims() typedcorev1.PersistentVolumeClaimInterface {
	return im.client.Kube.CoreV1().PersistentVolumeClaims(im.successor.Namespace)
}

func (im *importer) persistentVolumes() typedcorev1.PersistentVolumeInterface {
	return im.client.Kube.CoreV1().PersistentVolumes()
}

func (im *importer) retain(ctx context.Context) error {
	return plan.Retain(ctx, im.persistentVolumes(), im.original)
}

// awaitVolume waits for the node's answer to the Volume's present spec.
func (im *importer) awaitVolume(ctx context.Context, done func(v1alpha1.VolumeStatus) bool) error {
	return plan.Await(ctx, func(ctx context.Context) (string, error) {
		v, err := im.client.Volumes().Get(ctx, im.volume.Name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		im.volume = v
		switch s := v.Status; {
		case s.Phase == v1alpha1.Refused:
			return "", im.refused(ctx)
		case s.ObservedGeneration == v.Generation && s.Reason != "":
			return "", fmt.Errorf("node %s: %s; it keeps trying, and running this again goes on from here", v.Spec.Node, s.Message)
		case s.ObservedGeneration == v.Generation && done(s):
			return "", nil
		case s.Progress != nil:
			return fmt.Sprintf("the copy (%s of %s); run this again to go on", output.Bytes(s.Progress.Bytes), output.Bytes(s.Progress.TotalBytes)), nil
		}
		return fmt.Sprintf("node %s; run this again to go on", v.Spec.Node), nil
	})
}

// refused clears the empty Volume away, and returns the node's reason.
func (im *importer) refused(ctx context.Context) error {
	v, cure := im.volume, "the original's files are untouched"
	if v.Status.Reason == v1alpha1.ReasonNoSpace && v.Spec.Source != nil {
		cure += ". If they need more than the claim's size, run this again with a larger --size"
	}
	if err := plan.Erase(ctx, im.client, v); err != nil {
		cure += fmt.Sprintf(" (Volume %s is left: %v)", v.Name, err)
	}
	return hopeless{fmt.Errorf("node %s refused: %s; %s", v.Spec.Node, v.Status.Message, cure)}
}

// fence deletes the old claim under a finalizer. No pod can start on such a
// claim, and no StatefulSet can make a blank one in its place.
func (im *importer) fence(ctx context.Context) error {
	if err := im.stillIdle(ctx); err != nil {
		return err
	}
	if err := im.saveClaim(ctx); err != nil {
		return err
	}
	err := plan.Edit(ctx, im.claims(), im.old, func(claim *corev1.PersistentVolumeClaim) error {
		if !slices.Contains(claim.Finalizers, fence) {
			claim.Finalizers = append(claim.Finalizers, fence)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := plan.Delete(ctx, im.claims(), im.old, metav1.DeleteOptions{}); err != nil {
		return err
	}
	// A pod may have slipped in just before the deletion.
	return im.stillIdle(ctx)
}

func (im *importer) stillIdle(ctx context.Context) error {
	in, err := inventory.Load(ctx, im.client, inventory.Pods(im.old.Namespace))
	if err != nil {
		return err
	}
	return im.checkIdle(in)
}

// saveClaim records the successor on the original, whose policy it sets again:
// all depends on that, and the copy may have taken hours.
func (im *importer) saveClaim(ctx context.Context) error {
	text, err := json.Marshal(im.successor)
	if err != nil {
		return err
	}
	return plan.Edit(ctx, im.persistentVolumes(), im.original, func(pv *corev1.PersistentVolume) error {
		pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, savedClaim, string(text))
		return nil
	})
}

func (im *importer) replaceClaim(ctx context.Context) error {
	if err := im.releaseOld(ctx); err != nil {
		return err
	}
	if _, err := im.claims().Create(ctx, im.successor, metav1.CreateOptions{}); unlessExists(err) != nil {
		return fmt.Errorf("%w; the data is safe, and running this again goes on from here", err)
	}
	if err := im.awaitBound(ctx, im.successor); err != nil {
		return err
	}
	if err := im.copier.tidy(ctx); err != nil {
		return err
	}
	return im.supersede(ctx)
}

// supersede records on the original that its import has ended.
func (im *importer) supersede(ctx context.Context) error {
	return plan.Edit(ctx, im.persistentVolumes(), im.original, func(pv *corev1.PersistentVolume) error {
		delete(pv.Annotations, savedClaim)
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, importedTo, im.handle())
		return nil
	})
}

func (im *importer) releaseOld(ctx context.Context) error {
	if im.old == nil {
		return nil
	}
	err := plan.Edit(ctx, im.claims(), im.old, func(claim *corev1.PersistentVolumeClaim) error {
		claim.Finalizers = slices.DeleteFunc(claim.Finalizers, func(name string) bool { return name == fence })
		return nil
	})
	if err != nil {
		return err
	}
	return plan.AwaitGone(ctx, im.claims(), im.old.Name, im.old.UID, plan.Finalizers)
}

// awaitBound waits for a claim that names its PersistentVolume.
func (im *importer) awaitBound(ctx context.Context, want *corev1.PersistentVolumeClaim) error {
	return im.news.Await(ctx, func(ctx context.Context) (string, error) {
		claim, err := im.claims().Get(ctx, want.Name, metav1.GetOptions{})
		switch {
		case err != nil:
			return "", err
		case claim.Spec.VolumeName != want.Spec.VolumeName:
			return "", errors.New("something else has made a claim of that name; delete that claim and run this again")
		case claim.Status.Phase == corev1.ClaimBound:
			return "", nil
		}
		pv, err := im.persistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
		if err == nil {
			err = rebind.Remind(ctx, im.client.Kube.CoreV1(), claim, pv.ResourceVersion)
		}
		return "claim " + claim.Name + " to bind; run this again to go on", err
	})
}

func unlessExists(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
