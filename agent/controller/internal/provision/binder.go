package provision

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/cluster"
)

// Kubernetes' binder, in kube-controller-manager, makes 20 calls a second by default,
// events included. That limit sets the pace of a burst, so the provisioner does not
// queue behind the binder, and spares it what calls it can.

// binderPatience is how long the binder gets to annotate a claim that has its node.
// An idle one needs milliseconds, and locking sooner would collide with its write.
const binderPatience = 100 * time.Millisecond

// annotated reports whether the binder has asked this driver for a volume.
func (r *request) annotated() bool {
	name, ok := r.claim.Annotations[storagehelpers.AnnStorageProvisioner]
	if !ok {
		name = r.claim.Annotations[storagehelpers.AnnBetaStorageProvisioner]
	}
	return name == v1alpha1.Driver
}

// handedOver reports whether Kubernetes has found no existing volume for the claim.
// The scheduler says so by selecting a node; in an Immediate class the binder does.
func (r *request) handedOver() bool {
	if cluster.WaitsForConsumer(r.class) {
		return r.selectedNode() != ""
	}
	return r.annotated()
}

// binderTurn returns how much longer a claim that is handed over is left to the binder.
func (p *provisioner) binderTurn(r *request) time.Duration {
	if r.annotated() {
		return 0
	}
	return binderPatience - p.Since(r.claim)
}

// markBound takes the first step of binding for a binder that has fallen behind,
// which then skips it. It only saves time, so a failure is no error.
func (p *provisioner) markBound(ctx context.Context, pv *corev1.PersistentVolume) {
	pv = pv.DeepCopy()
	pv.Status.Phase = corev1.VolumeBound
	if _, err := p.Client.Kube.CoreV1().PersistentVolumes().UpdateStatus(ctx, pv, metav1.UpdateOptions{}); err != nil {
		klog.FromContext(ctx).V(2).Info("Left the PersistentVolume's phase to Kubernetes", "volume", pv.Name, "err", err)
	}
}
