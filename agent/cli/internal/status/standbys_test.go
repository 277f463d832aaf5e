package status

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	it "stowage.dev/stowage/agent/cli/internal/inventorytest"
	"stowage.dev/stowage/agent/internal/lineage"
)

func standbyAged(seconds int, phase v1alpha1.StandbyPhase, message string) func(*objects) {
	return func(o *objects) {
		it.Standby(o)
		status := &o.Standbys[0].Status
		status.Phase, status.Message, status.Instant.Time = phase, message, now.Add(-time.Duration(seconds)*time.Second)
	}
}

func TestStandbys(t *testing.T) {
	well := standbyAged(5, v1alpha1.StandbyProtected, "")
	const first = "if you cannot wait, `stowage failover data -n shop` switches to the standby on n2"
	it.Run(t, decide, []it.Case{
		{Name: "well", Change: well},
		{Name: "a dead node", Change: it.Stranded, Want: []string{"node n1 is not ready; " + first, "standby shop/data: the volume on node n1 is out of reach"}},
		{Name: "lost files", Change: func(o *objects) { well(o); o.Volumes[0].Status.Reason = v1alpha1.ReasonMissing }, Want: []string{first}},
		{Name: "only the agent is down", Change: func(o *objects) { well(o); o.Agents[0].Status.Conditions = nil }, Want: []string{"is not ready; see `kubectl describe"}},
		{
			Name: "the standby's node is dead", Want: []string{"node n2 is not ready; bring it back"},
			Change: func(o *objects) { well(o); o.Nodes[1].Status.Conditions[0].Status = corev1.ConditionUnknown },
		},
		{
			Name: "a failing round is told once, and not as the volume's", Want: []string{"standby shop/data: the claim is not protected as asked, which does not affect its pods"},
			Change: func(o *objects) {
				standbyAged(5, v1alpha1.StandbyBehind, "node n2: no space")(o)
				o.Volumes[1].Status.Reason = v1alpha1.ReasonNoSpace
			},
		},
		{
			Name: "with no Standby to tell", Want: []string{"standby pvc-1.1 (claim shop/data): this copy, which no pod uses, is unhealthy"},
			Change: func(o *objects) { well(o); o.Standbys, o.Volumes[1].Status.Reason = nil, v1alpha1.ReasonDamaged },
		},
		{Name: "it hides no orphan", Change: func(o *objects) { well(o); o.PersistentVolumes = nil }, Want: []string{"no PersistentVolume names it"}},
		{Name: "it is all that is left", Change: func(o *objects) { well(o); o.Volumes = o.Volumes[1:] }, Want: []string{"stowage recover --salvage pvc-1.1"}},
		{
			Name: "it is being salvaged", Want: []string{"its salvage into pvc-1.2 has not finished", "it is kept until the salvage into pvc-1.2 has finished"},
			Change: func(o *objects) {
				well(o)
				l := inventory.New(*o).Lineage("pvc-1")
				o.Volumes = []*v1alpha1.Volume{o.Volumes[1], l.Salvage(l.Standbys()[0], o.Pools[1])}
			},
		},
		{Name: "failing over", Change: it.FailingOver, Want: []string{"node n1 is not ready; bring", "it is failing over to its standby on n2, and that has not finished; the controller"}},
		{Name: "diverged", Change: it.FailedOver, Want: []string{"--only-copy`, or make it the standby with `stowage standby data --reuse --only-copy --on n1 -n shop`"}},
		{Name: "reused", Change: func(o *objects) { it.FailedOver(o); o.Volumes[0].Status.Phase = v1alpha1.Erased }},
		{Name: "spare", Change: func(o *objects) {
			it.FailedOver(o)
			old := o.Volumes[0]
			old.Spec.Role, old.Status.Role = v1alpha1.Retired, v1alpha1.Retired
			lineage.LeaveSpare(old)
		}},
		{
			Name: "spare of a volume that was forgotten", Want: []string{"takes this one as it is, or `stowage discard pvc-1 --node n1`"},
			Change: func(o *objects) {
				old := o.Volumes[0]
				old.Spec.Role, old.Status.Role, o.PersistentVolumes, o.Claims = v1alpha1.Retired, v1alpha1.Retired, nil, nil
				lineage.LeaveSpare(old)
			},
		},
	})
}
