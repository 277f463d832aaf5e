package status

import (
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/inventorytest"
	"stowage.dev/stowage/agent/internal/rebind"
)

type objects = inventory.Objects

var now = time.Now()

func decide(in *inventory.Inventory) (lines []string) {
	report := Summarise(in, labels.Everything(), now)
	for _, item := range report.Attention {
		lines = append(lines, fmt.Sprintf("%s: %s; %s %v", item.Object, item.Problem, item.Cure, slices.Concat(item.Claims, item.Snapshots)))
	}
	for _, what := range report.Unchecked {
		lines = append(lines, "unchecked: "+what)
	}
	return lines
}

func failing(kind, reason string) func(*objects) {
	return func(o *objects) {
		o.Volumes[0].Status.Conditions = []metav1.Condition{{Type: kind, Status: metav1.ConditionFalse, Reason: reason}}
	}
}

func addSnapshot(o *objects, outcome v1alpha1.Outcome) {
	s := &v1alpha1.Snapshot{Spec: v1alpha1.SnapshotSpec{Location: o.Volumes[0].Spec.Location}, Status: v1alpha1.SnapshotStatus{Outcome: outcome}}
	s.Name, s.Spec.Handle = "snap-2", "snap-2"
	o.Snapshots, o.SnapshotContents = append(o.Snapshots, s), inventorytest.Content("snap-2")
}

func failMount(o *objects, times int32) {
	o.FailedMounts = []inventory.FailedMount{{Pod: o.Pods[0], Events: []*corev1.Event{{Reason: "FailedMount", Message: "pvc-1 is refused", Count: times}}}}
}

func TestOneEntryForOneFault(t *testing.T) {
	// All that lies on a dead disk complains too.
	killDisk := func(o *objects) {
		failing(v1alpha1.ConditionHealthy, v1alpha1.ReasonOffline)(o)
		addSnapshot(o, v1alpha1.Outcome{Reason: v1alpha1.ReasonOffline})
		failMount(o, 9)
		o.Readings = map[string]*inventory.Reading{"agent-n1": {Failing: map[string]time.Duration{"publish": time.Hour}}}
		o.Pools[0].Status.Online, o.Pools[0].Status.Account = false, "8:1"
		o.Pools[0].Status.Message = "it has no marker; mount it, or run stowage forget if it is gone"
	}
	const held = "[shop/data VolumeSnapshot shop/nightly]"
	inventorytest.Run(t, decide, []inventorytest.Case{
		{Name: "dead disk", Change: killDisk, Want: []string{"no marker; mount it, or run `stowage forget n1 --pool default` if it is gone " + held}},
		{
			Name: "dead disk with two pools",
			Change: func(o *objects) {
				killDisk(o)
				second := o.Pools[0].DeepCopy()
				second.Name, second.Spec.Name, second.Status.ID = "n1.more", "more", "id-more"
				o.Pools = append(o.Pools, second)
			},
			Want: []string{"pool n1.default and pool n1.more: "},
		},
		{Name: "dead node", Change: func(o *objects) { killDisk(o); o.Nodes[0].Status.Conditions = nil }, Want: []string{"`stowage forget n1` " + held}},
		{
			Name:   "never had the disk",
			Change: func(o *objects) { o.Pools[1].Status = v1alpha1.PoolStatus{Message: "/mnt/fast is not a mount point"} },
			Want:   []string{"`--set pools.default.paths.n2=` for Helm []"},
		},
		{
			Name:   "pool only just made",
			Change: func(o *objects) { o.Pools[1].Status = v1alpha1.PoolStatus{} },
			Want:   []string{"pool default on n2 is new, and its agent has yet to report on it; wait a moment, and then see the log of the agent on n2 []"},
		},
		{
			Name: "snapshot refused", Change: func(o *objects) {
				addSnapshot(o, v1alpha1.Outcome{Phase: v1alpha1.Refused, Reason: "NoSpace", Message: "why; how"})
			},
			Want: []string{"VolumeSnapshot shop/nightly: why; how; it is not tried again"},
		},
		{
			Name: "snapshot recovered", Change: func(o *objects) { addSnapshot(o, v1alpha1.Outcome{Phase: v1alpha1.Ready}); clear(o.SnapshotContents) },
			Want: []string{"no VolumeSnapshotContent has it; create one with its name as spec.source.snapshotHandle to use it, or run `stowage discard snap-2`"},
		},
		{Name: "snapshot whose content may not be read", Change: func(o *objects) { addSnapshot(o, v1alpha1.Outcome{Phase: v1alpha1.Ready}); o.SnapshotContents = nil }},
		{Name: "snapshot of a group that is being taken", Change: func(o *objects) {
			addSnapshot(o, v1alpha1.Outcome{})
			clear(o.SnapshotContents)
			o.GroupContents = inventorytest.GroupContent("snap-2")
		}},
		{
			Name: "snapshot recovered while it was erased", Change: func(o *objects) {
				addSnapshot(o, v1alpha1.Outcome{Phase: v1alpha1.Pending, Reason: v1alpha1.ReasonMissing, Message: "why; how"})
				clear(o.SnapshotContents)
			},
			Want: []string{"snapshot snap-2: why; no VolumeSnapshotContent has it, so run `stowage discard snap-2`"},
		},
		{
			Name: "snapshot missing", Change: func(o *objects) {
				addSnapshot(o, v1alpha1.Outcome{Phase: v1alpha1.Ready, Reason: v1alpha1.ReasonMissing, Message: "why; how"})
			},
			Want: []string{"VolumeSnapshot shop/nightly: why; put its files back in pool default on n1, or delete it"},
		},
		{
			Name: "pod bound to another node than its volume", Change: func(o *objects) {
				o.Pods[0].Spec.NodeName, o.Pods[0].OwnerReferences = "n2", []metav1.OwnerReference{{Controller: new(true)}}
				failMount(o, 2)
			},
			Want: []string{"its volume is on n1; delete the pod, or run `stowage recover`"},
		},
		{
			Name: "pod with claims on two nodes", Change: func(o *objects) {
				inventorytest.Split(o)
				o.Unscheduled, o.PersistentVolumes[1] = o.Pods, rebind.Binding{Node: "n2"}.Remake(o.PersistentVolumes[1])
			},
			Want: []string{"while claim data is on n1 and claim wal on n2; run `stowage move wal -n shop --to n1`"},
		},
		{Name: "pod with claims on one node", Change: func(o *objects) { inventorytest.Second(o, true); o.Unscheduled = o.Pods }},
		{
			Name: "snapshot never asked of a node",
			Change: func(o *objects) {
				o.SnapshotContents = inventorytest.Content("snap-2")
				o.SnapshotContents["snap-2"].Status = &snapshotv1.VolumeSnapshotContentStatus{Error: &snapshotv1.VolumeSnapshotError{Message: new("bad class")}}
			},
			Want: []string{"VolumeSnapshot shop/nightly: bad class"},
		},
		{Name: "a mount failed once", Change: func(o *objects) { failMount(o, 1) }},
		{Name: "full", Change: func(o *objects) {
			failing(v1alpha1.ConditionHealthy, v1alpha1.ReasonNoSpace)(o)
			inventorytest.Fill(o, 1000)
		}, Want: []string{"is full: 100%"}},
		{
			Name: "no pod can be asked", Change: func(o *objects) {
				o.Readings = map[string]*inventory.Reading{"agent-n1": {Err: io.EOF}, "agent-n2": {Err: io.EOF}}
			},
			Want: []string{"unchecked: almost full volumes"},
		},
	})
}

func TestTheCureForAFullVolumeCanBeFollowed(t *testing.T) {
	full := func(edit func(*objects)) func(*objects) {
		return func(o *objects) { inventorytest.Fill(o, 1000); edit(o) }
	}
	inventorytest.Run(t, decide, []inventorytest.Case{
		{Name: "little room", Change: full(func(o *objects) { o.Pools[0].Status.Available.Set(300 << 20) }), Want: []string{"; run `stowage claim apply data --size 1324Mi"}},
		{Name: "no room", Change: full(func(o *objects) { o.Pools[0].Status.Available.Set(1 << 20) }), Want: []string{"; free space in pool default on n1 or move"}},
		{
			Name: "class forbids growth", Change: full(func(o *objects) {
				o.Classes = []*storagev1.StorageClass{{ObjectMeta: metav1.ObjectMeta{Name: "stowage"}}}
			}),
			Want: []string{"set allowVolumeExpansion: true in StorageClass stowage"},
		},
		{Name: "a tree on a full disk", Change: full(func(o *objects) { o.Volumes[0].Status.Filesystem = "" }), Want: []string{"delete files on the disk of pool default"}},
		{Name: "already asked", Change: full(failing(v1alpha1.ConditionGrown, v1alpha1.ReasonGrowPending)), Want: []string{"let the growth", "restart its pod"}},
	})
}

func TestAttention(t *testing.T) {
	pendingFor := func(age time.Duration) func(*objects) {
		return func(o *objects) {
			o.Claims[0].Status.Phase, o.Claims[0].CreationTimestamp = corev1.ClaimPending, metav1.NewTime(now.Add(-age))
		}
	}
	hold := func(o *objects) {
		o.PersistentVolumes[0] = rebind.Binding{Node: "n1", Held: true}.Remake(o.PersistentVolumes[0])
	}
	importing := func(o *objects) {
		v := o.Volumes[0]
		v.Name, v.Spec.Handle, v.Annotations, v.Spec.Claim.UID, o.PersistentVolumes[0].Spec.CSI = "pvc-2", "pvc-2", nil, "", nil
		v.Spec.Role, v.Status.Role, v.Spec.Source = v1alpha1.Incoming, v1alpha1.Incoming, &v1alpha1.Source{Kind: v1alpha1.FromPath}
	}
	reserve := func(o *objects) {
		pv := o.PersistentVolumes[0]
		o.Claims, pv.Spec.ClaimRef.UID, pv.Status.Phase = nil, "", corev1.VolumeAvailable
	}
	retire := func(o *objects) {
		o.Volumes[0].Spec.Role, o.Volumes[0].Status.Role = v1alpha1.Retired, v1alpha1.Retired
	}
	inventorytest.Run(t, decide, []inventorytest.Case{
		{Name: "healthy", Change: func(*objects) {}},
		{Name: "new claim", Change: pendingFor(time.Second)},
		{Name: "old agent beside the new", Change: func(o *objects) { o.Agents = append(o.Agents, &corev1.Pod{Spec: o.Agents[0].Spec}) }},
		{Name: "stuck claim", Change: pendingFor(time.Hour), Want: []string{"stowage explain pvc/data -n shop"}},
		{Name: "claim will not go", Change: func(o *objects) { o.Claims[0].DeletionTimestamp = new(metav1.NewTime(now.Add(-time.Hour))) }, Want: []string{"it is Terminating"}},
		{Name: "no controller", Change: func(o *objects) { o.Controllers[0].Status.Conditions = nil }, Want: []string{"no controller is ready"}},
		{
			Name: "agent crashes",
			Change: func(o *objects) {
				crashing := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
				o.Agents[1].Status = corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: crashing}}}
			},
			Want: []string{"the agent on n2 is down: pod agent-n2 is in CrashLoopBackOff"},
		},
		{Name: "node gone", Change: func(o *objects) { o.Nodes = o.Nodes[1:] }, Want: []string{"stowage forget n1"}},
		{Name: "full", Change: func(o *objects) { o.Pools[0].Status.Available = resource.Quantity{} }, Want: []string{"is full"}},
		{Name: "damaged", Change: failing(v1alpha1.ConditionHealthy, v1alpha1.ReasonDamaged), Want: []string{"stowage repair data -n shop"}},
		{Name: "not grown", Change: failing(v1alpha1.ConditionGrown, v1alpha1.ReasonGrowPending), Want: []string{"restart its pod"}},
		{Name: "filesystem held", Change: func(o *objects) { o.Volumes[0].Status.Reason = v1alpha1.ReasonInUse }, Want: []string{"see the log"}},
		{
			Name: "device held",
			Change: func(o *objects) {
				o.Volumes[0].Spec.VolumeMode, o.Volumes[0].Status.Reason = corev1.PersistentVolumeBlock, v1alpha1.ReasonInUse
			},
			Want: []string{"vgchange --activate n"},
		},
		{Name: "no limit", Change: func(o *objects) { o.Volumes[0].Status.Limit = "NotEnforced" }, Want: []string{"not enforced"}},
		{Name: "left by a move", Change: func(o *objects) { inventorytest.Unclaimed(o.Pools[1], 2, v1alpha1.Incoming) }, Want: []string{"stowage discard pvc-1.2"}},
		{
			Name: "etcd from before a move",
			Change: func(o *objects) {
				inventorytest.Unclaimed(o.Pools[1], 1, v1alpha1.Active)
				o.Volumes[0].Status.Reason = v1alpha1.ReasonMissing
			},
			Want: []string{"the newest data; run `stowage recover` to get it back"},
		},
		{
			Name: "etcd from before a move to a pool that is silent", Change: func(o *objects) { o.Volumes[0].Status.Role = v1alpha1.Retired },
			Want: []string{"a move has replaced its copy on n1"},
		},
		{
			Name: "cloned machine",
			Change: func(o *objects) {
				inventorytest.Unclaimed(o.Pools[1], 0, v1alpha1.Active)
				o.Pools[1].Status.ID = o.Pools[0].Status.ID
			},
			Want: []string{"has been cloned; run `stowage reidentify n2 --pool default`"},
		},
		{Name: "no Volume", Change: func(o *objects) { o.Volumes = nil }, Want: []string{"if that is gone for good, restore its claim from a backup"}},
		{Name: "nothing but a PersistentVolume", Change: func(o *objects) { o.Volumes, o.Claims = nil, nil }, Want: []string{"run `stowage discard pvc-1`, which erases nothing"}},
		{Name: "retired for a copy that was removed", Change: retire, Want: []string{"if no better copy can be brought back, `stowage recover --salvage pvc-1 --node n1`"}},
		{
			Name: "retired for a copy that was forgotten", Change: func(o *objects) { retire(o); o.PersistentVolumes, o.Claims = nil, nil },
			Want: []string{"`stowage recover --salvage pvc-1 --node n1` takes this one as it is, or `stowage discard pvc-1 --node n1`"},
		},
		{
			Name: "etcd from before a take-over by a copy that was forgotten", Change: func(o *objects) { o.Volumes[0].Status.Role = v1alpha1.Diverged },
			Want: []string{"if no better copy can be brought back, `stowage recover --salvage pvc-1 --node n1`"},
		},
		{Name: "held for a restore whose copy was forgotten", Change: hold, Want: []string{"does not let pods have pvc-1 on n1, the volume of claim shop/data; unless a command is still running, run `stowage recover`"}},
		{Name: "held for a move", Change: func(o *objects) { hold(o); o.Volumes[0].Labels = map[string]string{v1alpha1.MoveLabel: "m"} }},
		{Name: "held, and being erased", Change: func(o *objects) { hold(o); o.Claims, o.PersistentVolumes[0].Status.Phase = nil, corev1.VolumeReleased }},
		{
			Name: "recover killed before it rebound", Want: []string{"does not let pods have pvc-1 on n2"},
			Change: func(o *objects) { o.Volumes[0].Spec.Node, o.Volumes[0].Spec.PoolID = "n2", "id-n2" },
		},
		{Name: "PersistentVolume written by hand", Change: func(o *objects) { o.PersistentVolumes[0].Spec.NodeAffinity = nil }},
		{Name: "import cut short", Change: importing, Want: []string{"run `stowage import data -n shop` again"}},
		{Name: "import whose claim was deleted", Change: func(o *objects) { importing(o); o.Claims = nil }, Want: []string{"`stowage discard pvc-2`"}},
		{
			Name: "import that has deleted its claim", Want: []string{"run `stowage import data -n shop` again"},
			Change: func(o *objects) {
				importing(o)
				o.Claims, o.PersistentVolumes[0].Annotations = nil, map[string]string{v1alpha1.Driver + "/import-claim": `{"spec": {"volumeName": "pvc-2"}}`}
			},
		},
		{
			Name: "import that lacks only its last write", Want: []string{"run `stowage import data -n shop` again"},
			Change: func(o *objects) {
				original := o.PersistentVolumes[0].DeepCopy()
				original.Name, original.Spec.CSI = "original", nil
				original.Annotations = map[string]string{v1alpha1.Driver + "/import-claim": `{"metadata": {"name": "data"}, "spec": {"volumeName": "pvc-1"}}`}
				o.PersistentVolumes = append(o.PersistentVolumes, original)
			},
		},
		{Name: "reserved for a claim that never came", Change: reserve, Want: []string{"run `stowage recover --claims -n shop`"}},
		{Name: "only just reserved", Change: func(o *objects) { reserve(o); o.PersistentVolumes[0].CreationTimestamp = metav1.NewTime(now) }},
		{
			Name: "reserved for a claim that has another volume", Want: []string{"which has volume other; to get this one back"},
			Change: func(o *objects) {
				claims := o.Claims
				reserve(o)
				o.Claims, claims[0].Spec.VolumeName = claims, "other"
			},
		},
		{Name: "no PersistentVolume", Change: func(o *objects) { o.PersistentVolumes = nil }, Want: []string{"no PersistentVolume names it"}},
	})
}
