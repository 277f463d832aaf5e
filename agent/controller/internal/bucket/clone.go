package bucket

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cosi "sigs.k8s.io/container-object-storage-interface/client/apis/objectstorage/v1alpha1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/metrics"
)

// clonedTag, on the server, names the Bucket that a finished clone was filled from.
const clonedTag = v1alpha1.Driver + "/cloned-from"

// findSource returns the name of the Bucket that the claim asks for a copy of,
// or "" if it asks for none.
func (p *pass) findSource() (string, error) {
	name, asked := p.claim.Annotations[cloneAnnotation]
	switch {
	case !asked:
		return "", nil
	case !p.mayCreate():
		return "", refuse("%s fills only a new bucket; remove the annotation to use an existing one", cloneAnnotation)
	case name == "" || name == p.claim.Name:
		return "", refuse("%s must name another BucketClaim in this namespace", cloneAnnotation)
	}
	claim, ok := p.claims.Get(p.claim.Namespace + "/" + name)
	if !ok {
		return "", waitFor("waiting for BucketClaim %q to clone, which does not exist in this namespace", name)
	}
	source := p.bucketOf(claim)
	if deleting(claim) || source == nil || !serving(source) {
		return "", waitFor("waiting for BucketClaim %q to clone, which is not ready or is being deleted", name)
	}
	if store := source.Spec.Parameters[storeParameter]; store != p.object.Spec.Parameters[storeParameter] {
		return "", refuse("BucketClaim %q is in store %q, and a server copies only within itself; use a class of that store",
			name, store)
	}
	return source.Name, nil
}

// fill finishes a clone, once. The bucket itself is tagged as finished, because
// an etcd restored from the past would have it copied again, over newer objects.
func (p *pass) fill(ctx context.Context) error {
	source := p.object.Annotations[sourceAnnotation]
	if source == "" {
		return nil
	}
	labels, err := p.labels(ctx)
	if err != nil {
		return err
	}
	if labels[clonedTag] == "" {
		if err := p.copySource(ctx); err != nil {
			return err
		}
		if err := p.tag(ctx, clonedTag, source); err != nil {
			return err
		}
	}
	return p.update(ctx, func(b *cosi.Bucket) { annotate(b, sourceAnnotation, "") })
}

// copySource checks the source afterwards too: it stops being ready before its
// first object is erased, so a copy of what was left never counts.
func (p *pass) copySource(ctx context.Context) error {
	source, err := p.liveSource(ctx)
	if err != nil {
		return err
	}
	from, err := p.store.Bucket(bucketID(source))
	if err != nil {
		return err
	}
	// A stale Bucket would copy over what the tenant has written since.
	if err := p.reread(ctx); err != nil {
		return err
	}
	p.cluster.Events.Inform(p.claim, reasonCloning,
		fmt.Sprintf("copying BucketClaim %s; this claim is ready when that is complete", reference(source).Name))
	start, count := time.Now(), 0
	err = p.whileClaimed(ctx, func(ctx context.Context) (err error) {
		count, err = p.remote.CopyFrom(ctx, from)
		return err
	})
	if errors.Is(err, errClaimGone) {
		return waitFor("the copy has stopped: %v", err)
	}
	if metrics.Observe("clone_bucket", start, err); err != nil {
		return err
	}
	if _, err := p.liveSource(ctx); err != nil {
		return err
	}
	p.cluster.Events.Inform(p.claim, reasonCloned, fmt.Sprintf("copied %d objects", count))
	return nil
}

func (p *pass) liveSource(ctx context.Context) (*cosi.Bucket, error) {
	name := p.object.Annotations[sourceAnnotation]
	source, err := p.bucketAPI().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || (err == nil && (!serving(source) || reference(source).Namespace != p.claim.Namespace)) {
		return nil, stop(reasonFailed, p.terms.CheckEvery(),
			"the copy cannot be completed, because its source, Bucket %q, is gone or not ready; delete this claim to give up", name)
	}
	return source, err
}

// whileClaimed runs work under the lease, and cancels it if the claim is deleted.
func (p *pass) whileClaimed(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	uid := p.claim.UID
	p.claims.OnTransition(ctx, func(before, after *cosi.BucketClaim) {
		ended := after != nil && after.UID == uid && deleting(after)
		vanished := before != nil && before.UID == uid && (after == nil || after.UID != uid)
		if ended || vanished {
			cancel(errClaimGone)
		}
	})
	if err := p.holding(ctx, work); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}
