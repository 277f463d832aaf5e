package status

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	it "stowage.dev/stowage/agent/cli/internal/inventorytest"
)

func TestBackups(t *testing.T) {
	good := func(o *objects) { it.Backup(o, "good", 3, nil, "data") }
	running := func(reason string) func(*v1alpha1.BackupContent) {
		return func(c *v1alpha1.BackupContent) {
			c.Status.Phase, c.Status.Reason, c.Status.Message = v1alpha1.BackupRunning, reason, "the store is full"
		}
	}
	dead := func(o *objects) { o.Nodes[0].Status.Conditions[0].Status = corev1.ConditionUnknown }
	it.Run(t, decide, []it.Case{
		{Name: "mended", Change: func(o *objects) { good(o); it.Backup(o, "bad", 9, it.Damaged, "data") }},
		{Name: "locked", Change: func(o *objects) { it.Backup(o, "b", 1, running(v1alpha1.ReasonLocked), "data") }},
		{
			Name: "failing target", Want: []string{"backuptarget offsite: it takes no backups: wrong password"},
			Change: func(o *objects) {
				good(o)
				ready := &o.BackupTargets[0].Status.Conditions[0]
				ready.Status, ready.Message = metav1.ConditionFalse, "wrong password"
			},
		},
		{
			Name: "failing", Change: func(o *objects) { good(o); it.Backup(o, "b", 1, running(v1alpha1.ReasonFailed), "data") },
			Want: []string{"claim shop/data: its latest backup, b, keeps failing: the store is full (its last good one is"},
		},
		{
			Name: "damaged, with the next under way", Change: func(o *objects) {
				it.Backup(o, "bad", 2, it.Damaged, "data")
				it.Backup(o, "b", 1, running(""), "data")
			},
			Want: []string{"bad, is damaged: pack 3f is missing (it has no good one); make another with `stowage backup create data -n shop --target offsite`"},
		},
		{Name: "dead node", Change: func(o *objects) { good(o); dead(o) }, Want: []string{"`stowage backup restore --claim data -n shop --in-place`"}},
		{Name: "only the agent is down", Change: func(o *objects) { good(o); o.Agents[0].Status.Conditions = nil }, Want: []string{"` [shop/data]"}},
		{
			Name: "restoring, with the old copy set aside and a standby", Want: []string{"that has not finished"},
			Change: func(o *objects) {
				it.Standby(o)
				o.Standbys = nil
				next := it.Restoring(o)
				next.Name, next.Spec.Epoch, o.Volumes[0].Spec.Role = "pvc-1.2", 2, v1alpha1.Diverged
			},
		},
		{Name: "restoring", Change: func(o *objects) { it.Restoring(o) }, Want: []string{"run `stowage backup restore nightly -n shop --in-place` again; with --cancel"}},
		{
			Name: "restoring, with no PersistentVolume", Want: []string{"that has not finished"},
			Change: func(o *objects) {
				it.Restoring(o)
				o.PersistentVolumes, o.Volumes[0].Spec.Role = nil, v1alpha1.Diverged
			},
		},
		{
			Name: "restoring, by an etcd that the disks have left behind", Want: []string{"run `stowage recover` to get it back"},
			Change: func(o *objects) { it.Restoring(o); it.Unclaimed(o.Pools[0], 2, v1alpha1.Active) },
		},
		{Name: "restored", Change: it.Restored, Want: []string{"if you need nothing from this one, run `stowage discard pvc-1 --node n1 --only-copy`"}},
		{Name: "restored from a dead node", Change: func(o *objects) { it.Restored(o); dead(o) }, Want: []string{"run `stowage forget n1` []"}},
		{
			Name: "the restored copy is lost", Change: func(o *objects) { it.Restored(o); o.Volumes = o.Volumes[:1] },
			Want: []string{"`stowage recover --salvage pvc-1 --node n1` takes this one as it is"},
		},
	})
}
