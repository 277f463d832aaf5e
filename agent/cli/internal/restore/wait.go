package restore

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/backups"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/output"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/condition"
)

// patience is how long Kubernetes is given to take a claim up, or to let one go.
const patience = 5 * time.Second

// filling is what can be seen of a claim that is to be filled.
type filling struct {
	claim *corev1.PersistentVolumeClaim
	// pods are those that want it.
	pods []*corev1.Pod
	// volume is nil, and warning empty, also for who may not read them.
	volume  *v1alpha1.Volume
	warning string
}

func (r *restorer) filled(ctx context.Context, i item) (pending string, err error) {
	var f filling
	if f.claim, err = client.Lookup(ctx, r.client.Kube.CoreV1().PersistentVolumeClaims(i.to.Namespace).Get, i.to.Name); err != nil {
		return "", err
	}
	if f.claim != nil && !inventory.StaysBound(f.claim) {
		if err := f.lookCloser(ctx, r.client); err != nil {
			return "", err
		}
	}
	return r.judge(i, f)
}

// Filling tells news how far an unbound claim with a data source has got. It returns what is
// awaited, or fails if the claim will not be filled.
func Filling(ctx context.Context, c *client.Set, claim *corev1.PersistentVolumeClaim, subject string, news *plan.News) (pending string, err error) {
	f := filling{claim: claim}
	if err := f.lookCloser(ctx, c); err != nil {
		return "", err
	}
	return f.report(subject, "is not being filled", news)
}

func (f *filling) lookCloser(ctx context.Context, c *client.Set) error {
	in, err := inventory.Load(ctx, c, inventory.Optional(inventory.Pods(f.claim.Namespace)))
	if err != nil {
		return err
	}
	for _, pod := range in.PodsNaming(f.claim) {
		if !condition.PodEnded(pod) {
			f.pods = append(f.pods, pod)
		}
	}
	if f.volume, err = client.Lookup(ctx, c.Volumes().Get, class.HandleFor(f.claim.UID)); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	// The events only add to a message, so failing to read them is no reason to stop.
	events, _ := inventory.Events(ctx, c, f.claim)
	for _, event := range events {
		if event.Type == corev1.EventTypeWarning && event.Reason == "ProvisioningFailed" {
			f.warning = event.Message
			break
		}
	}
	return nil
}

// finalReasons are those for which no other node would do better.
var finalReasons = sets.New(v1alpha1.ReasonDamaged, v1alpha1.ReasonMissing, v1alpha1.ReasonInvalid)

func (r *restorer) judge(i item, f filling) (pending string, err error) {
	subject := i.to.String()
	switch {
	case f.claim == nil || f.claim.DeletionTimestamp != nil:
		return "", fmt.Errorf("claim %s was deleted before it was filled", i.to)
	case inventory.BackupSource(f.claim) == "" && f.claim.Annotations[restoredAnnotation] != i.data():
		return "", errOccupied(i)
	case inventory.StaysBound(f.claim):
		if err = checkBound(i, f.claim); err == nil {
			r.news.Tell(subject, "Restored")
		}
		return "", err
	case !f.refused() && r.awaitsPod(subject, f):
		r.news.Tell(subject, "NOT FILLED YET: its class waits for a pod, so it is filled when the first one uses it; keep the backup until then")
		return "", nil
	}
	return f.report(subject, "is not filled yet, and is still tried", r.news)
}

func (f *filling) refused() bool {
	return f.volume != nil && f.volume.Status.Phase == v1alpha1.Refused && finalReasons.Has(f.volume.Status.Reason)
}

// report fails, with the verdict, once trouble has lasted.
func (f *filling) report(subject, verdict string, news *plan.News) (pending string, err error) {
	name := f.claim.Namespace + "/" + f.claim.Name
	if f.refused() {
		return "", fmt.Errorf("claim %s cannot be filled: %s", name, output.Line(f.volume.Status.Message))
	}
	doing, trouble := f.state()
	news.Tell(subject, cmp.Or(trouble, doing))
	if f.volume != nil {
		news.Progress(subject, f.volume.Status.Progress)
	}
	if news.Lasted(subject+" fails", trouble != "") > backups.TroubleLimit {
		return "", fmt.Errorf("claim %s %s: %s", name, verdict, output.Line(trouble))
	}
	return "claim " + name + " to be filled", nil
}

// checkBound catches a claim that Kubernetes has bound to a volume that was there, which it does whatever the source.
func checkBound(i item, claim *corev1.PersistentVolumeClaim) error {
	if claim.Spec.VolumeName != class.HandleFor(claim.UID) && claim.Annotations[restoredAnnotation] != i.data() {
		return fmt.Errorf("claim %s was bound to PersistentVolume %s, which was there already, and so does not have the backup's data; "+
			"add --in-place to give it that", i.to, claim.Spec.VolumeName)
	}
	return nil
}

// awaitsPod reports whether nothing will happen until a pod uses the claim.
func (r *restorer) awaitsPod(subject string, f filling) bool {
	untouched := len(f.pods) == 0 && f.warning == "" && f.claim.Spec.VolumeName == "" &&
		f.claim.Annotations[storagehelpers.AnnSelectedNode] == "" && f.claim.Annotations[storagehelpers.AnnStorageProvisioner] == ""
	if named := r.classOf(f.claim); named != nil {
		return untouched && ptr.Deref(named.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	}
	// Kubernetes hands the claim of any other class to its provisioner at once.
	return r.news.Lasted(subject+" is untouched", untouched) > patience
}

// state says what is happening, and what goes wrong if anything does.
func (f *filling) state() (doing, trouble string) {
	if v := f.volume; v != nil {
		if v.Status.Reason != "" && v.Status.Reason != v1alpha1.ReasonQueued && v.Status.Reason != v1alpha1.ReasonLocked {
			trouble = v.Status.Message
		}
		return "Filling on node " + v.Spec.Node, trouble
	}
	if node := f.claim.Annotations[storagehelpers.AnnSelectedNode]; node != "" {
		return "Filling on node " + node + "; its events tell of any trouble", f.warning
	}
	for _, pod := range f.pods {
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable && f.claim.Annotations[storagehelpers.AnnStorageProvisioner] == "" {
				trouble = fmt.Sprintf("it is filled once pod %s has a node: %s", pod.Name, c.Message)
			}
		}
	}
	return "Waiting to be filled; its events tell of any trouble", cmp.Or(f.warning, trouble)
}
