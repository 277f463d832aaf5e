package class

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/volume"
)

type given = map[string]string

func TestParse(t *testing.T) {
	for want, parameters := range map[Parameters]given{
		{Backend: "image", Pool: "default"}:                                   nil,
		{Backend: "image", Pool: "fast", Filesystem: "xfs", Thin: true}:       {"pool": "fast", keyFilesystem: "xfs", "thin": "true"},
		{Backend: "directory", Pool: "default", Quota: volume.QuotaRequired}:  {"backend": "directory"},
		{Backend: "directory", Pool: "default", Quota: volume.QuotaPreferred}: {"backend": "directory", "quota": "preferred"},
		{Backend: "subvolume", Pool: "default"}:                               {"backend": "subvolume"},
	} {
		if got, err := parse(parameters); got != want || err != nil {
			t.Errorf("%v: got %+v and %v, want %+v", parameters, got, err, want)
		}
	}
	for want, parameters := range map[string]given{
		`backend is "lvm"; it must be one of directory, image, subvolume`: {"backend": "lvm"},
		`unknown parameter "fsType"`:                                      {"fsType": "xfs"},
		`unknown parameter "thin"; backend directory takes`:               {"backend": "directory", "thin": "true"},
		`thin is "yes"`:  {"thin": "yes"},
		`is "-f"`:        {keyFilesystem: "-f"},
		`quota is "off"`: {"backend": "directory", "quota": "off"},
	} {
		if _, err := parse(parameters); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v, want %q", parameters, err, want)
		}
	}
}

func claimOf(size string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{}
	claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
	return claim
}

func TestSizeIsRoundedUp(t *testing.T) {
	for request, want := range map[string]string{"1": "1Mi", "100m": "1Mi", "1Mi": "1Mi", "1G": "954Mi", "1.5Gi": "1536Mi", "64Pi": "64Pi"} {
		if got, err := Size(claimOf(request)); got.String() != want || err != nil {
			t.Errorf("%s: got %s and %v, want %s", request, &got, err, want)
		}
	}
}

func TestClaimsThatCannotBeServed(t *testing.T) {
	for want, edit := range map[string]func(*corev1.PersistentVolumeClaimSpec){
		"ReadOnlyMany":     func(s *corev1.PersistentVolumeClaimSpec) { s.AccessModes = append(s.AccessModes, corev1.ReadOnlyMany) },
		"selector":         func(s *corev1.PersistentVolumeClaimSpec) { s.Selector = &metav1.LabelSelector{} },
		"no block volumes": func(s *corev1.PersistentVolumeClaimSpec) { s.VolumeMode = new(corev1.PersistentVolumeBlock) },
		"attributes":       func(s *corev1.PersistentVolumeClaimSpec) { s.VolumeAttributesClassName = new("gold") },
		"over the limit":   func(s *corev1.PersistentVolumeClaimSpec) { s.Resources = claimOf("1e30").Spec.Resources },
	} {
		claim := claimOf("1Gi")
		edit(&claim.Spec)
		if _, err := (Parameters{Backend: "directory"}).Storage(claim, &storagev1.StorageClass{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
