package bucket

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cosi "sigs.k8s.io/container-object-storage-interface/client/apis/objectstorage/v1alpha1"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

// scene is a claim, its class, and the Bucket that it points at. It starts out
// servable, with no Bucket.
type scene struct {
	claim  *cosi.BucketClaim
	class  *cosi.BucketClass
	bucket *cosi.Bucket
}

func newScene(edits ...func(*scene)) *scene {
	s := &scene{
		claim: &cosi.BucketClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "claim", UID: "uid"},
			Spec:       cosi.BucketClaimSpec{BucketClassName: "class", Protocols: []cosi.Protocol{cosi.ProtocolS3}},
		},
		class: &cosi.BucketClass{
			ObjectMeta: metav1.ObjectMeta{Name: "class"}, DriverName: v1alpha1.Driver,
			DeletionPolicy: cosi.DeletionPolicyDelete, Parameters: map[string]string{storeParameter: "store"},
		},
	}
	for _, edit := range edits {
		edit(s)
	}
	return s
}

func offered(to *corev1.ObjectReference) func(*scene) {
	return func(s *scene) {
		s.claim.Spec.ExistingBucketName = "offer"
		s.bucket = &cosi.Bucket{
			ObjectMeta: metav1.ObjectMeta{Name: "offer"},
			Spec:       cosi.BucketSpec{DriverName: v1alpha1.Driver, ExistingBucketID: "old", BucketClaim: to},
		}
	}
}

func parameter(key, value string) func(*scene) {
	return func(s *scene) { s.class.Parameters[key] = value }
}

func expectStop(t *testing.T, name string, err error, want string) {
	t.Helper()
	_, stopped := errors.AsType[*stopError](err)
	if (want == "" && err != nil) || (want != "" && (!stopped || !strings.Contains(err.Error(), want))) {
		t.Errorf("%s: got %v, want %q", name, err, want)
	}
}

func TestPlanBinding(t *testing.T) {
	for name, c := range map[string]struct {
		edit            func(*scene)
		bucket, refusal string
	}{
		"new":               {edit: func(*scene) {}, bucket: "bucket-uid"},
		"lower-case s3":     {edit: func(s *scene) { s.claim.Spec.Protocols[0] = "s3" }, bucket: "bucket-uid"},
		"allowed":           {edit: parameter(namespacesParameter, "a , ns,"), bucket: "bucket-uid"},
		"all allowed":       {edit: parameter(namespacesParameter, " "), bucket: "bucket-uid"},
		"not allowed":       {edit: parameter(namespacesParameter, "ns2,n"), refusal: "does not allow namespace ns"},
		"only commas":       {edit: parameter(namespacesParameter, ","), refusal: "does not allow"},
		"unknown parameter": {edit: parameter("endpoint", "x"), refusal: `unknown parameter "endpoint"`},
		"store elsewhere":   {edit: parameter(storeParameter, "kube-system/x"), refusal: "name of a Secret"},
		"bad mode":          {edit: parameter(anonymousParameter, "Read"), refusal: "anonymousAccess"},
		"bad opt-in":        {edit: parameter(unleasedParameter, "yes"), refusal: "true or false"},
		"bad policy":        {edit: func(s *scene) { s.class.DeletionPolicy = "delete" }, refusal: "Delete or Retain"},
		"GCP":               {edit: func(s *scene) { s.claim.Spec.Protocols[0] = cosi.ProtocolGCP }, refusal: "S3 only"},
		"no class yet":      {edit: func(s *scene) { s.class = nil }, refusal: `BucketClass "class"`},
		"no class named":    {edit: func(s *scene) { s.class, s.claim.Spec.BucketClassName = nil, "" }, refusal: "set bucketClassName"},
		"no Bucket yet":     {edit: func(s *scene) { s.claim.Spec.ExistingBucketName = "x" }, refusal: `create Bucket "x"`},
		"Bucket lost":       {edit: func(s *scene) { s.claim.Status.BucketName = "bucket-uid" }, refusal: "is gone"},

		"offered":           {edit: offered(&corev1.ObjectReference{Namespace: "ns", Name: "claim"}), bucket: "offer"},
		"bound":             {edit: offered(&corev1.ObjectReference{Namespace: "ns", Name: "claim", UID: "uid"}), bucket: "offer"},
		"to a predecessor":  {edit: offered(&corev1.ObjectReference{Namespace: "ns", Name: "claim", UID: "old"}), refusal: "earlier claim"},
		"to a namesake":     {edit: offered(&corev1.ObjectReference{Namespace: "other", Name: "claim"}), refusal: "does not name"},
		"to a neighbour":    {edit: offered(&corev1.ObjectReference{Namespace: "ns", Name: "other"}), refusal: "does not name"},
		"without namespace": {edit: offered(&corev1.ObjectReference{Name: "claim"}), refusal: "does not name"},
		"to nobody":         {edit: offered(nil), refusal: "does not name"},
	} {
		s := newScene(c.edit)
		got, err := planBinding(s.claim, s.class, s.bucket)
		expectStop(t, name, err, c.refusal)
		if err == nil && (got.Name != c.bucket || !boundTo(got, s.claim)) {
			t.Errorf("%s: got %+v, want %s bound to the claim", name, got, c.bucket)
		}
	}
}

func TestOtherDriversAreLeftAlone(t *testing.T) {
	for name, s := range map[string]*scene{
		"class":           newScene(func(s *scene) { s.class.DriverName = "other" }),
		"Bucket":          newScene(offered(nil), func(s *scene) { s.bucket.Spec.DriverName = "other" }),
		"bound elsewhere": newScene(func(s *scene) { s.class, s.claim.Status.BucketName = nil, "theirs" }),
	} {
		if _, err := planBinding(s.claim, s.class, s.bucket); !errors.Is(err, errForeign) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOnlyAnOrderErases(t *testing.T) {
	ordered := func(s *scene) {
		s.bucket, _ = planBinding(s.claim, s.class, nil)
		annotate(s.bucket, ownerAnnotation, owner(s.bucket))
		s.claim.DeletionTimestamp = new(metav1.Now())
	}
	for name, c := range map[string]struct {
		edit func(*scene)
		want bool
	}{
		"claim deleted":       {func(*scene) {}, true},
		"taken over":          {func(s *scene) { s.bucket.Spec.ExistingBucketID, s.bucket.Status.BucketID = "old", "old" }, true},
		"never taken over":    {func(s *scene) { s.bucket.Spec.ExistingBucketID = "old" }, false},
		"Retain":              {func(s *scene) { s.bucket.Spec.DeletionPolicy = cosi.DeletionPolicyRetain }, false},
		"unknown policy":      {func(s *scene) { s.bucket.Spec.DeletionPolicy = "delete" }, false},
		"claim missing":       {func(s *scene) { s.claim = nil }, false},
		"only Bucket deleted": {func(s *scene) { s.claim.DeletionTimestamp, s.bucket.DeletionTimestamp = nil, new(metav1.Now()) }, false},
		"a successor deleted": {func(s *scene) { s.claim.UID = "new" }, false},
		"just rebound":        {func(s *scene) { s.claim.UID, s.bucket.Spec.BucketClaim.UID = "new", "new" }, false},
	} {
		if s := newScene(ordered, c.edit); erasable(s.bucket, s.claim) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}

func TestCheckAccess(t *testing.T) {
	type access = cosi.BucketAccessSpec
	type class = cosi.BucketAccessClass
	for want, edit := range map[string]func(*access, *class){
		"":                      func(*access, *class) {},
		"use Key":               func(_ *access, c *class) { c.AuthenticationType = cosi.AuthenticationTypeIAM },
		"unknown parameter":     func(_ *access, c *class) { c.Parameters = map[string]string{"readOnly": "true"} },
		"does not allow":        func(_ *access, c *class) { c.Parameters = map[string]string{namespacesParameter: "other"} },
		"S3 only":               func(a *access, _ *class) { a.Protocol = cosi.ProtocolAzure },
		"credentialsSecretName": func(a *access, _ *class) { a.CredentialsSecretName = "../other" },
	} {
		a := &cosi.BucketAccess{ObjectMeta: metav1.ObjectMeta{Namespace: "ns"}, Spec: access{CredentialsSecretName: "key"}}
		c := &class{AuthenticationType: cosi.AuthenticationTypeKey}
		edit(&a.Spec, c)
		expectStop(t, want, checkAccess(a, c), want)
	}
}
