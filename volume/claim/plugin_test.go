package claim

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"stowage.dev/stowage/volume"
)

// backend notes what it was asked to build.
type backend struct {
	volume.Plugin
	volume.Builder

	asked *volume.Spec
}

func (b *backend) NewBuilder(_ context.Context, spec volume.Spec) (volume.Builder, error) {
	b.asked = &spec
	return b, nil
}

// chain is a pod, its claim and its volume, all in order until a test breaks them.
type chain struct {
	pod   *corev1.Pod
	claim *corev1.PersistentVolumeClaim
	pv    *corev1.PersistentVolume
	spec  volume.Spec
	down  string
}

var errDown = errors.New("the API server is down")

func using(claim string, readOnly bool) corev1.Volume {
	return corev1.Volume{VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim, ReadOnly: readOnly},
	}}
}

func whole() chain {
	return chain{
		pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "db", UID: "pod-uid"},
			Spec:       corev1.PodSpec{Volumes: []corev1.Volume{{Name: "other"}, using("db-data", false)}},
		},
		claim: &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "db-data", UID: "claim-uid"},
			Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "any-name"},
		},
		pv: &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: "any-name"},
			Spec: corev1.PersistentVolumeSpec{
				ClaimRef:               &corev1.ObjectReference{Namespace: "ns", Name: "db-data", UID: "claim-uid"},
				PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "ours", VolumeHandle: "h"}},
			},
		},
		spec: volume.Spec{Handle: "h", Pod: volume.PodRef{Namespace: "ns", Name: "db", UID: "pod-uid"}},
	}
}

func (c *chain) ephemeral() {
	c.pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}}}
	c.claim.OwnerReferences = []metav1.OwnerReference{{UID: c.pod.UID, Controller: new(true)}}
}

func TestNewBuilder(t *testing.T) {
	for name, c := range map[string]struct {
		edit     func(*chain)
		want     error
		readOnly bool
	}{
		"whole":                  {edit: func(*chain) {}},
		"ephemeral":              {edit: (*chain).ephemeral},
		"another claim is lost":  {edit: func(c *chain) { c.pod.Spec.Volumes[0] = using("lost", false) }},
		"read and written":       {edit: func(c *chain) { c.pod.Spec.Volumes[0] = using("db-data", true) }},
		"read-only in the call":  {edit: func(c *chain) { c.spec.ReadOnly = true }, readOnly: true},
		"read-only in the pod":   {edit: func(c *chain) { c.pod.Spec.Volumes[1] = using("db-data", true) }, readOnly: true},
		"read-only in the PV":    {edit: func(c *chain) { c.pv.Spec.CSI.ReadOnly = true }, readOnly: true},
		"claim missing":          {edit: func(c *chain) { c.claim.Name = "x" }, want: ErrClaimMissing},
		"claim unbound":          {edit: func(c *chain) { c.claim.Spec.VolumeName = "" }, want: ErrClaimUnbound},
		"volume missing":         {edit: func(c *chain) { c.pv.Name = "x" }, want: ErrVolumeMissing},
		"no claimRef":            {edit: func(c *chain) { c.pv.Spec.ClaimRef = nil }, want: ErrNoClaimRef},
		"claim recreated":        {edit: func(c *chain) { c.claim.UID = "new" }, want: ErrWrongUID},
		"claimRef by name alone": {edit: func(c *chain) { c.pv.Spec.ClaimRef.UID = "" }, want: ErrWrongUID},
		"another's volume":       {edit: func(c *chain) { c.spec.Handle = "x" }, want: ErrNotPodsVolume},
		"another driver's":       {edit: func(c *chain) { c.pv.Spec.CSI.Driver = "x" }, want: ErrNotPodsVolume},
		"pod recreated":          {edit: func(c *chain) { c.pod.UID = "new" }, want: ErrNotPodsVolume},
		"pod missing":            {edit: func(c *chain) { c.pod.Name = "x" }, want: ErrNotPodsVolume},
		"not the pod's own":      {edit: func(c *chain) { c.ephemeral(); c.claim.OwnerReferences = nil }, want: ErrNotPodsVolume},
		"no pod named":           {edit: func(c *chain) { c.spec.Pod = volume.PodRef{} }, want: volume.ErrInvalid},
		"pods unreadable":        {edit: func(c *chain) { c.down = "pods" }, want: errDown},
		"claims unreadable":      {edit: func(c *chain) { c.down = "persistentvolumeclaims" }, want: errDown},
		"volumes unreadable":     {edit: func(c *chain) { c.down = "persistentvolumes" }, want: errDown},
	} {
		t.Run(name, func(t *testing.T) {
			links := whole()
			c.edit(&links)
			cluster := fake.NewSimpleClientset(links.pod, links.claim, links.pv)
			cluster.PrependReactor("get", links.down, func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errDown })
			real := &backend{}

			builder, err := Plugin{Resolver: Resolver{Cluster: cluster.CoreV1(), Driver: "ours"}, Real: real}.NewBuilder(t.Context(), links.spec)
			if !errors.Is(err, c.want) || (builder == nil) != (err != nil) || (real.asked == nil) != (err != nil) {
				t.Fatalf("got %v and %v, want the error %v", builder, err, c.want)
			}
			if Reason(err) != reasons[c.want] {
				t.Errorf("the reason is %q", Reason(err))
			}
			if err == nil && (real.asked.ReadOnly != c.readOnly || real.asked.Claim.UID != "claim-uid") {
				t.Errorf("the backend was asked for %+v", real.asked)
			}
		})
	}
}
