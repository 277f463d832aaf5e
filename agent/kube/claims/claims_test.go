package claims_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"

	"stowage.dev/stowage/agent/kube/claims"
)

type claim = corev1.PersistentVolumeClaim

var claimResource = corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")

func storage(size string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
}

func request(size string, labels map[string]string) *claim {
	return &claim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data", Labels: labels},
		Spec:       corev1.PersistentVolumeClaimSpec{Resources: corev1.VolumeResourceRequirements{Requests: storage(size)}},
	}
}

func bound(size, capacity string, labels map[string]string) *claim {
	c := request(size, labels)
	c.Spec.StorageClassName, c.Spec.VolumeName = new("stowage"), "pv"
	c.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce, corev1.ReadOnlyMany}
	c.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: storage(capacity)}
	return c
}

func with(c *claim, edit func(*claim)) *claim {
	edit(c)
	return c
}

func newCluster(t *testing.T, existing *claim) (*fake.FakeCoreV1, clienttesting.ObjectTracker) {
	t.Helper()
	tracker := clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())
	if existing != nil {
		if err := tracker.Add(existing); err != nil {
			t.Fatal(err)
		}
	}
	client := &fake.FakeCoreV1{Fake: &clienttesting.Fake{}}
	client.AddReactor("*", "*", clienttesting.ObjectReaction(tracker))
	return client, tracker
}

func verbs(client *fake.FakeCoreV1) string {
	var all []string
	for _, action := range client.Actions() {
		all = append(all, action.GetVerb())
	}
	return strings.Join(all, " ")
}

func TestLabelsAndGrowth(t *testing.T) {
	ours, theirs := map[string]string{"app": "db"}, map[string]string{"team": "x"}
	for name, test := range map[string]struct {
		existing, desired *claim
		// want is the result, the request and the labels, or else part of the error.
		want string
		is   error
	}{
		"missing":           {nil, request("1Gi", ours), "created 1Gi map[app:db]", nil},
		"same, respelled":   {bound("1Gi", "1Gi", ours), request("1024Mi", ours), "unchanged 1Gi map[app:db]", nil},
		"rounded up":        {bound("1Mi", "16Mi", nil), request("1Mi", nil), "unchanged 1Mi map[]", nil},
		"others' labels":    {bound("1Gi", "1Gi", theirs), request("2Gi", ours), "updated 2Gi map[app:db team:x]", nil},
		"empty label":       {bound("1Gi", "1Gi", nil), request("1Gi", map[string]string{"a": ""}), "updated 1Gi map[a:]", nil},
		"no size":           {bound("1Gi", "1Gi", nil), request("0", ours), "updated 1Gi map[app:db]", nil},
		"failed growth":     {bound("1Pi", "1Gi", nil), request("2Gi", nil), "updated 2Gi map[]", nil},
		"shrink":            {bound("2Gi", "2Gi", nil), request("1Gi", nil), "is 2Gi, and 1Gi is less", claims.ErrShrink},
		"back to capacity":  {bound("1Pi", "1Gi", nil), request("1Gi", nil), "1Gi is less", claims.ErrShrink},
		"growth of unbound": {request("1Gi", nil), request("2Gi", nil), "until the claim is bound", claims.ErrImmutable},
		"modes reordered": {bound("1Gi", "1Gi", nil), with(request("1Gi", nil), func(c *claim) {
			c.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany, corev1.ReadWriteOnce}
		}), "unchanged 1Gi map[]", nil},
		"immutable": {bound("1Gi", "1Gi", nil), with(request("1Gi", nil), func(c *claim) {
			c.Spec.StorageClassName, c.Spec.VolumeMode = new(""), new(corev1.PersistentVolumeBlock)
		}), "spec.storageClassName and spec.volumeMode cannot", claims.ErrImmutable},
		"terminating": {
			with(bound("1Gi", "1Gi", nil), func(c *claim) { c.DeletionTimestamp = new(metav1.Now()) }),
			request("1Gi", nil), "shop/data", claims.ErrTerminating,
		},
	} {
		t.Run(name, func(t *testing.T) {
			client, _ := newCluster(t, test.existing)
			got, result, err := claims.CreateOrUpdate(t.Context(), client, test.desired, claims.LabelsAndSizeEqual, claims.SetLabelsAndGrow, claims.Options{})
			if !errors.Is(err, test.is) {
				t.Fatalf("got %v, want %v", err, test.is)
			}
			summary := fmt.Sprint(err)
			if err == nil {
				summary = fmt.Sprintf("%s %s %v", result, got.Spec.Resources.Requests.Storage(), got.Labels)
			}
			if !strings.Contains(summary, test.want) {
				t.Errorf("got %q, want %q", summary, test.want)
			}
			if wrote := verbs(client) != "get"; wrote != (result == claims.Created || result == claims.Updated) {
				t.Errorf("the result is %q, and the calls were %q", result, verbs(client))
			}
		})
	}
}

func TestRaces(t *testing.T) {
	group := claimResource.GroupResource()
	rival := bound("5Gi", "5Gi", map[string]string{"team": "x"})
	for name, test := range map[string]struct {
		existing *claim
		verb     string
		// meddle is what another writer does just before our first write.
		meddle     func(clienttesting.ObjectTracker) error
		calls      string
		wantLabels map[string]string
	}{
		"lost the creation": {
			nil, "create", func(objects clienttesting.ObjectTracker) error { return objects.Add(rival) },
			"get create get update", map[string]string{"app": "db", "team": "x"},
		},
		"conflict": {
			request("1Gi", nil), "update", func(objects clienttesting.ObjectTracker) error {
				return apierrors.NewConflict(group, "data", objects.Update(claimResource, rival, "shop"))
			},
			"get update get update", map[string]string{"app": "db", "team": "x"},
		},
		"deleted meanwhile": {
			rival, "update", func(objects clienttesting.ObjectTracker) error { return objects.Delete(claimResource, "shop", "data") },
			"get update get create", map[string]string{"app": "db"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			client, objects := newCluster(t, test.existing)
			meddled := false
			client.PrependReactor(test.verb, "*", func(clienttesting.Action) (bool, runtime.Object, error) {
				if meddled {
					return false, nil, nil
				}
				meddled = true
				err := test.meddle(objects)
				return err != nil, nil, err
			})
			got, _, err := claims.CreateOrUpdate(t.Context(), client, request("1Gi", map[string]string{"app": "db"}),
				claims.LabelsEqual, claims.SetLabels, claims.Options{})
			if err != nil || !maps.Equal(got.Labels, test.wantLabels) || verbs(client) != test.calls {
				t.Errorf("got %v, %v after %q; want labels %v after %q", got, err, verbs(client), test.wantLabels, test.calls)
			}
		})
	}
}

func TestMissingNamespaceIsNoRace(t *testing.T) {
	client, _ := newCluster(t, nil)
	client.PrependReactor("create", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewNotFound(corev1.Resource("namespaces"), "shop")
	})
	_, _, err := claims.CreateOrUpdate(t.Context(), client, request("1Gi", nil), claims.LabelsEqual, claims.SetLabels, claims.Options{})
	if !apierrors.IsNotFound(err) || verbs(client) != "get create" {
		t.Errorf("got %v after %q", err, verbs(client))
	}
}

func TestListPages(t *testing.T) {
	const total = 1234
	client, _ := newCluster(t, nil)
	client.PrependReactor("list", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		options := action.(clienttesting.ListActionImpl).ListOptions
		if options.LabelSelector != "app=db" {
			t.Errorf("the selector is %q", options.LabelSelector)
		}
		next, _ := strconv.Atoi(options.Continue)
		page := &corev1.PersistentVolumeClaimList{}
		for ; next < total && len(page.Items) < int(options.Limit); next++ {
			page.Items = append(page.Items, claim{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(next), Labels: map[string]string{"app": "db"}}})
		}
		if next < total {
			page.Continue = strconv.Itoa(next)
		}
		return true, page, nil
	})
	found, err := claims.List(t.Context(), client, "", labels.Set{"app": "db"}.AsSelector())
	names := slices.CompactFunc(found, func(a, b *claim) bool { return a.Name == b.Name })
	if err != nil || len(names) != total || verbs(client) != "list list list" {
		t.Errorf("got %d claims, %v after %q", len(names), err, verbs(client))
	}
	if found, err := claims.List(t.Context(), client, "", labels.Nothing()); err != nil || len(found) > 0 {
		t.Errorf("a selector of nothing gave %d claims, %v", len(found), err)
	}
}
