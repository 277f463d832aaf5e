package backup

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/scene"
	"stowage.dev/stowage/agent/internal/class"
	"stowage.dev/stowage/agent/internal/watch"
)

func TestABackupFollowsItsDiskToAnotherNode(t *testing.T) {
	s := scene.New(t)
	backups := newService(s.State)
	s.Check(watch.Start(t.Context(), backups.contents))
	pool := scene.Pool("a", "1Gi")
	pool.Status.Features = []v1alpha1.Feature{v1alpha1.FeatureBackups}
	scene.Add(s, s.Pools, s.Client.Pools().Create, pool)
	claim, pv := scene.Claim("data", "any", "64Mi"), class.PersistentVolume(s.AddVolume(scene.Volume("data")), corev1.PersistentVolumeReclaimDelete)
	claim.Spec.VolumeName = s.AddPersistentVolume(pv, corev1.VolumeBound).Name
	s.AddClaim(claim)

	content := &v1alpha1.BackupContent{ObjectMeta: metav1.ObjectMeta{Name: "content"}, Spec: v1alpha1.BackupContentSpec{Namespace: scene.Namespace}}
	s.Check(backups.place(&content.Spec, []string{"data"}))
	content.Spec.Node = "dead"
	_ = backups.follow(t.Context(), scene.Add(s, backups.contents, s.Client.BackupContents().Create, content))
	if content, _ = backups.contents.Get("content"); content.Spec.Node != "a" {
		t.Errorf("it still waits for node %s", content.Spec.Node)
	}
}
