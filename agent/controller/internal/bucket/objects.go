package bucket

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/container-object-storage-interface/client/apis/objectstorage/consts"
	cosi "sigs.k8s.io/container-object-storage-interface/client/apis/objectstorage/v1alpha1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/watch"
)

const (
	// finalizer holds claims and accesses. COSI's own would not say which driver
	// is to remove it once their class is gone.
	finalizer = v1alpha1.Driver + "/bucket-protection"
	// accessLabel marks a Secret with the UID of the access that it was written for.
	accessLabel = v1alpha1.Driver + "/bucket-access"
	// cloneAnnotation, on a claim, names the claim to copy.
	cloneAnnotation = v1alpha1.Driver + "/clone-from"

	// ownerAnnotation, on a Bucket, is the namespace/name/UID of the claim that it serves.
	ownerAnnotation = v1alpha1.Driver + "/claim"
	// sourceAnnotation names the Bucket that a Bucket is still to be filled from.
	sourceAnnotation = v1alpha1.Driver + "/cloning"
	// accountsAnnotation lists the UIDs of the accesses that may have an IAM user.
	accountsAnnotation = v1alpha1.Driver + "/accounts"
)

// nameFor returns the name of a claim's bucket and of its Bucket. The upstream
// COSI controller picks the same one for the object.
func nameFor(claim types.UID) string { return "bucket-" + string(claim) }

func className(claim *cosi.BucketClaim) string {
	if name, ok := claim.Annotations[corev1.BetaStorageClassAnnotation]; ok {
		return name
	}
	return claim.Spec.BucketClassName
}

// bucketName returns the Bucket that a claim points at. Only the Bucket's own
// reference says whether the claim may have it.
func bucketName(claim *cosi.BucketClaim) string {
	return cmp.Or(claim.Status.BucketName, claim.Spec.ExistingBucketName, nameFor(claim.UID))
}

func ours(b *cosi.Bucket) bool { return b.Spec.DriverName == v1alpha1.Driver }

func reference(b *cosi.Bucket) corev1.ObjectReference {
	if b.Spec.BucketClaim == nil {
		return corev1.ObjectReference{}
	}
	return *b.Spec.BucketClaim
}

func claimKey(b *cosi.Bucket) string { return reference(b).Namespace + "/" + reference(b).Name }

func owner(b *cosi.Bucket) string { return claimKey(b) + "/" + string(reference(b).UID) }

func accessClaimKey(a *cosi.BucketAccess) string { return a.Namespace + "/" + a.Spec.BucketClaimName }

func boundTo(b *cosi.Bucket, claim *cosi.BucketClaim) bool {
	return claimKey(b) == watch.Key(claim) && reference(b).UID == claim.UID
}

// managed reports whether Stowage may have changed something on the server for
// b and has not yet let go. The finalizer is written before the first change.
func managed(b *cosi.Bucket) bool { return slices.Contains(b.Finalizers, consts.BucketFinalizer) }

// dynamic reports whether b was made for its claim, not offered by an administrator.
func dynamic(b *cosi.Bucket) bool {
	return b.Spec.ExistingBucketID == "" && b.Name == nameFor(reference(b).UID)
}

// bucketID returns the bucket's name on the server.
func bucketID(b *cosi.Bucket) string {
	return cmp.Or(b.Status.BucketID, b.Spec.ExistingBucketID, nameFor(reference(b).UID))
}

// location is equal for the Buckets that one lease cannot tell apart.
func location(b *cosi.Bucket) string {
	return reference(b).Namespace + "/" + b.Spec.Parameters[storeParameter] + "/" + bucketID(b)
}

func accounts(b *cosi.Bucket) []string { return strings.Fields(b.Annotations[accountsAnnotation]) }

func setAccounts(b *cosi.Bucket, uids []string) {
	annotate(b, accountsAnnotation, strings.Join(uids, " "))
}

// annotate removes the annotation if value is empty.
func annotate(b *cosi.Bucket, key, value string) {
	if value == "" {
		delete(b.Annotations, key)
		return
	}
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, key, value)
}

func deleting(object metav1.Object) bool { return object.GetDeletionTimestamp() != nil }

func protected(object metav1.Object) bool { return slices.Contains(object.GetFinalizers(), finalizer) }

func less(list []string, removed ...string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(removed, item) })
}
