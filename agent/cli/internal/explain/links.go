package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/internal/condition"
	"stowage.dev/stowage/agent/internal/snapshotapi"
	"stowage.dev/stowage/agent/kube/claimlock"
	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/claim"
)

// verdict is a link without its name. No link after a final one is looked at.
type verdict struct {
	Link

	final bool
}

func ok(format string, args ...any) verdict {
	return verdict{Link: Link{State: OK, Detail: fmt.Sprintf(format, args...)}}
}

func waiting(format string, args ...any) verdict {
	return verdict{Link: Link{State: Waiting, Detail: fmt.Sprintf(format, args...)}}
}

func broken(problem, cure string) verdict {
	return verdict{Link: Link{State: Broken, Detail: problem, Cure: cure}, final: true}
}

func troubled(t *inventory.Trouble) verdict { return broken(t.Problem, t.Cure) }

// told is a broken link in Stowage's own words.
func told(message, otherCure string) verdict { return troubled(inventory.Told(message, otherCure)) }

func (v verdict) last() verdict {
	v.final = true
	return v
}

var skipped = verdict{Link: Link{State: Skipped}}

// cluster-autoscaler imagines a new node with the labels of a real one, ours among them.
const (
	autoscalerInVain = "; the node that cluster-autoscaler adds cannot help, though it takes it for a copy of the volume's node"
	autoscalerBlind  = "; cluster-autoscaler takes a new node to be as full as the one that it copies: " +
		"publish a CSIStorageCapacity for its template nodes, as docs/install.md shows"
)

// step is a link that has yet to be looked at.
type step struct {
	name  string
	check func() verdict
}

func walk(steps ...step) []Link {
	var links []Link
	ended := false
	for _, step := range steps {
		found := skipped
		if !ended {
			found = step.check()
			ended = found.final
		}
		found.Name = step.name
		links = append(links, found.Link)
	}
	return links
}

func (f *facts) diagnose() []Link {
	links := walk(
		step{"pod", f.checkPod},
		step{"claim", f.checkClaim},
		step{"lock", f.checkLock},
		step{"PersistentVolume", f.checkPersistentVolume},
		step{"UID check", f.checkUID},
		step{"node", f.checkNode},
		step{"mount", f.checkMount},
	)
	if f.limited() {
		links = append(links, walk(step{"I/O limits", f.checkLimits})...)
	}
	// A standby matters most when the chain is broken.
	if s := f.in.Standby(f.namespace, f.name); s != nil {
		links = append(links, walk(step{"standby", func() verdict { return f.checkStandby(s) }})...)
	}
	return links
}

func (f *facts) checkPod() verdict {
	switch {
	case f.Pod == nil:
		return waiting("no pod uses the claim")
	case f.Pod.Spec.NodeName == "":
		return ok("%s has no node yet", f.Pod.Name)
	default:
		return ok("%s is %s on %s", f.Pod.Name, f.Pod.Status.Phase, f.Pod.Spec.NodeName)
	}
}

func (f *facts) checkClaim() verdict {
	switch {
	case errors.Is(f.refusal, claim.ErrClaimMissing):
		return broken(fmt.Sprintf("claim %s does not exist in namespace %s", f.name, f.namespace),
			fmt.Sprintf("correct the name, or create it: `stowage claim apply %s --size 1Gi -n %s`", f.name, f.namespace))
	case errors.Is(f.refusal, claim.ErrNotPodsVolume):
		return told(f.refusal.Error(), "delete the claim")
	case f.Claim.DeletionTimestamp != nil:
		return broken(fmt.Sprintf("claim %s is being deleted, and no new pod can use it", f.name), f.deletionCure())
	case f.unbound():
		return f.checkClass()
	}
	return ok("%s requests %s and is %s", f.name, f.Claim.Spec.Resources.Requests.Storage(), f.Claim.Status.Phase)
}

func (f *facts) deletionCure() string {
	var names []string
	for _, pod := range f.in.PodsNaming(f.Claim) {
		names = append(names, pod.Name)
	}
	switch at := slices.Index(f.Claim.Finalizers, snapshotapi.SourceFinalizer); {
	case len(names) > 0:
		return "it goes once these pods are deleted: " + strings.Join(names, ", ")
	case len(f.holders) > 0:
		return "it goes once these VolumeSnapshots are ready or deleted: " + strings.Join(f.holders, ", ")
	case at >= 0:
		path := fmt.Sprintf("/metadata/finalizers/%d", at)
		return fmt.Sprintf("no VolumeSnapshot needs its finalizer, which Stowage's controller removes if it is running; or run "+
			"`kubectl patch pvc %s -n %s --type=json -p "+`'[{"op":"test","path":%q,"value":%q},{"op":"remove","path":%[3]q}]'`+"`",
			f.name, f.namespace, path, snapshotapi.SourceFinalizer)
	}
	return fmt.Sprintf("it goes when its finalizers do: %v", f.Claim.Finalizers)
}

func (f *facts) checkLock() verdict {
	if !f.unbound() {
		return ok("not needed once the claim is bound")
	}
	if trouble := f.in.ControllerTrouble(); trouble != nil {
		return troubled(trouble)
	}
	switch record, err := claimlock.Read(f.Claim); {
	case err != nil:
		return waiting("its record is corrupt; a controller will replace it")
	case record.HolderIdentity == "":
		return ok("free")
	case !slices.Contains(f.in.ReadyControllers(), record.HolderIdentity):
		return waiting("last held by %s, which is gone; another controller can take it after %d s",
			record.HolderIdentity, record.LeaseDurationSeconds)
	default:
		return ok("held by %s", record.HolderIdentity)
	}
}

func (f *facts) checkPersistentVolume() verdict {
	pv := f.PersistentVolume
	switch {
	case f.unbound():
		return f.checkProvisioning()
	case f.heldForTakeOver():
		return troubled(inventory.TakeOverTrouble(f.in.Lineage(f.handle())))
	case f.holdingMove() != nil && !f.in.Lineage(f.handle()).NeedsRecovery():
		return f.checkMove()
	case pv == nil:
		return broken(fmt.Sprintf("PersistentVolume %s does not exist", f.Claim.Spec.VolumeName),
			"run `stowage recover`, which makes it again if a pool still holds the data; if none does, restore the claim from a backup, or delete it")
	case f.handle() == "":
		return ok("%s is not Stowage's", pv.Name).last()
	}
	return ok("%s has %s, and policy %s", pv.Name, pv.Spec.Capacity.Storage(), pv.Spec.PersistentVolumeReclaimPolicy)
}

// holdingMove returns the move that keeps the claim from being used now, or nil.
func (f *facts) holdingMove() *v1alpha1.Move {
	move := f.move()
	holding := []v1alpha1.MovePhase{v1alpha1.MoveWaiting, v1alpha1.MoveFinishing, v1alpha1.MoveSwitching, v1alpha1.MoveReverting}
	if move != nil && slices.Contains(holding, move.Status.Phase) {
		return move
	}
	return nil
}

func (f *facts) checkMove() verdict {
	move := f.holdingMove()
	state := fmt.Sprintf("move %s holds back new pods (%s): %s", move.Name, move.Status.Phase, move.Status.Message)
	if move.Status.Reason == "" {
		return waiting("%s", state).last()
	}
	return broken(state, fmt.Sprintf("clear what it waits for, or run `stowage move %s -n %s --cancel`", f.name, f.namespace))
}

func (f *facts) checkUID() verdict {
	switch {
	case f.unbound():
		return skipped
	case f.refusal == nil:
		return ok("claimRef has the claim's UID, %s", f.Claim.UID)
	case f.reservedByName() && metav1.HasAnnotation(f.Claim.ObjectMeta, storagehelpers.AnnBindCompleted):
		return broken("the PersistentVolume is reserved for this claim by name, but Kubernetes binds a claim that way only once",
			"run `stowage recover -n "+f.namespace+"`")
	case f.reservedByName():
		return waiting("the PersistentVolume is reserved for this claim by name, and is about to be bound")
	}
	return told(f.refusal.Error(), "correct the PersistentVolume's claimRef")
}

func (f *facts) reservedByName() bool {
	ref := f.PersistentVolume.Spec.ClaimRef
	return ref != nil && ref.UID == "" && ref.Namespace == f.namespace && ref.Name == f.name
}

func (f *facts) checkNode() verdict {
	if f.node() == "" && f.unbound() {
		return f.checkPlacement()
	}
	if trouble := inventory.RecoveryTrouble(f.in.Lineage(f.handle())); trouble != nil {
		return troubled(trouble)
	}
	if f.node() == "" {
		return broken("no Volume object says where volume "+f.handle()+" lies", "run `stowage recover`")
	}
	if trouble := f.nodeTrouble(); trouble != nil {
		return troubled(f.orRestore(trouble))
	}
	if f.silent {
		return broken(fmt.Sprintf("node %s is said to be ready, but neither its kubelet nor its agent answers", f.node()),
			"check that it is up, and that the API server can reach it")
	}
	found := ok("the agent on %s is ready, and pool %s is online", f.node(), f.poolName())
	if warning := f.in.Pool(f.node(), f.poolName()).Status.Message; warning != "" {
		found.Detail += ", but says: " + warning
	}
	return found
}

func (f *facts) nodeTrouble() *inventory.Trouble {
	if trouble := cmp.Or(f.in.NodeTrouble(f.node()), f.in.PoolTrouble(f.node(), f.poolName())); trouble != nil || f.registered() {
		return trouble
	}
	return &inventory.Trouble{
		Problem: fmt.Sprintf("the kubelet on %s has not registered %s", f.node(), v1alpha1.Driver),
		Cure:    "set the chart's kubeletDir to the kubelet's root directory",
	}
}

func (f *facts) checkMount() verdict {
	if f.unbound() {
		return skipped
	}
	v := f.volume()
	unhealthy, growth := f.in.VolumeTrouble(v), f.in.GrowthTrouble(v, f.Claim)
	reason, _ := inventory.Unhealthy(v)
	switch {
	case growth != nil && unhealthy != nil && (reason == "" || reason == v1alpha1.ReasonNoSpace):
		// Growing is the cure for a full volume, so what holds that up comes first.
		return broken(unhealthy.Problem+", and "+growth.Problem, growth.Cure)
	case unhealthy != nil && (reason == v1alpha1.ReasonMissing || reason == v1alpha1.ReasonDamaged):
		return troubled(f.orRestore(unhealthy))
	case unhealthy != nil:
		return troubled(unhealthy)
	}
	use, room := f.checkUse(), f.in.RoomTrouble(v)
	switch reading := f.in.AgentReading(f.node()); {
	case use.State == Broken:
	case growth != nil:
		return broken(use.Detail+", but "+growth.Problem, growth.Cure)
	case room != nil && f.crashing() && v.Status.Limit != string(volume.LimitNotEnforced):
		// A program that gives back a file that it could not finish leaves some room.
		return broken(fmt.Sprintf("%s keeps failing, and %s", f.Pod.Name, room.Problem), room.Cure)
	case room != nil:
		use.Detail += ", but " + room.Problem + "; " + room.Cure
	case reading != nil && reading.Err != nil:
		use.Detail += "; how full it is could not be read"
	}
	return use
}

func (f *facts) checkUse() verdict {
	switch pod := f.Pod; {
	case pod == nil || condition.PodEnded(pod):
		return ok("the volume is healthy and idle")
	case f.unschedulable() != "":
		return broken(fmt.Sprintf("the pod can run only on %s, where the volume is, and the scheduler says: %s", f.node(), f.unschedulable()),
			f.schedulingCure()+f.ifEvent("TriggeredScaleUp", autoscalerInVain))
	case pod.Spec.NodeName != "" && pod.Spec.NodeName != f.node():
		return broken(fmt.Sprintf("the pod is on %s, but the volume is on %s", pod.Spec.NodeName, f.node()),
			"create the pod without spec.nodeName, or run "+f.moveCommand(pod.Spec.NodeName))
	case inventory.Started(pod):
		return ok("mounted for %s", pod.Name)
	case f.mountFailure() != "":
		return broken(f.mountFailure(), "act on that message; the kubelet tries again within two minutes. If the filesystem "+
			"is damaged, stop the pod and run "+inventory.RepairCommand(f.namespace, f.name))
	}
	return waiting("the kubelet has not mounted it yet")
}

func (f *facts) schedulingCure() string {
	others := slices.DeleteFunc(f.in.Users(f.Claim), func(name string) bool { return name == f.Pod.Name })
	switch {
	case slices.Contains(f.Claim.Spec.AccessModes, corev1.ReadWriteOncePod) && len(others) > 0:
		return "the claim is ReadWriteOncePod: stop " + strings.Join(others, ", ")
	case f.in.Node(f.node()).Spec.Unschedulable:
		return fmt.Sprintf("%s is cordoned: run `kubectl uncordon %[1]s`, or %s", f.node(), f.moveCommand("NODE"))
	default:
		return fmt.Sprintf("let the pod fit on %s, or run %s", f.node(), f.moveCommand("NODE"))
	}
}

func (f *facts) moveCommand(to string) string {
	return fmt.Sprintf("`stowage move %s -n %s --to %s`", f.name, f.namespace, to)
}
