package move

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/placement"
)

func (d decision) String() string {
	parts := []string{strings.TrimSuffix(string(d.phase)+"/"+d.reason, "/")}
	for _, pod := range d.evict {
		parts = append(parts, "evict "+pod.Name)
	}
	for _, s := range d.steps {
		parts = append(parts, s.part.name+": "+string(s.action))
	}
	return strings.Join(parts, "; ")
}

func evicting(claims ...string) *world {
	w := newWorld(claims...)
	w.move.Spec.Evict = true
	return w
}

func TestTheOrderOfAMove(t *testing.T) {
	w := evicting("a")
	var story []string
	for !w.move.Status.Phase.Finished() && len(story) < 50 {
		story = append(story, w.pass(1).String())
		w.react()
	}
	rebind := func(phase string) (steps []string) {
		for _, a := range []action{
			savePersistentVolume, removePersistentVolume, createPersistentVolume, forgetPersistentVolume, nudgeClaim,
		} {
			steps = append(steps, phase+"; a: "+string(a))
		}
		return steps
	}
	want := slices.Concat([]string{"Copying"}, rebind("Waiting"), []string{
		"Waiting; a: seal the source", "Waiting; evict app",
		"Finishing; a: start the final pass", "Finishing; a: retire the source",
		"Switching; a: activate the target",
	}, rebind("Switching"), []string{
		"Erasing; a: order the source erased", "Erasing; a: release the target", "Succeeded",
	})
	if diff := cmp.Diff(want, slices.Compact(story)); diff != "" {
		t.Error(diff)
	}
}

func TestDecisions(t *testing.T) {
	cancel := func(w *world) { w.move.Spec.Cancel = true }
	unanswered := func(name string) func(*world) { return func(w *world) { w.volumes[name].Generation++ } }
	remove := func(name string) func(*world) { return func(w *world) { delete(w.volumes, name) } }
	troubled := func(name, reason string) func(*world) {
		return func(w *world) { w.volumes[name].Status.Reason = reason }
	}
	sealed := func(then func(*world)) func(*world) {
		return func(w *world) { w.pass(1); w.react(); then(w) }
	}
	queued := func(w *world) { w.volumes["a.1"].Status.Progress = &v1alpha1.Progress{QueuedOn: "old"} }
	nodeDown := func(w *world) { w.down["new"] = true }
	obstruct := func(w *world) { w.obstacle = errors.New("node new is cordoned") }
	const giveBack = "; a: unseal the source"

	for name, test := range map[string]struct {
		at     action
		change func(*world)
		want   string
	}{
		"a failed pass is reported": {"Copying", troubled("a.1", "Failed"), "Copying/Failed"},
		"a new rate is passed on":   {"Copying", func(w *world) { w.move.Spec.BytesPerSecond = 5 }, "Copying; a: change the rate"},
		"a full target":             {"Copying", troubled("a.1", "NoSpace"), "Reverting/NoSpace" + giveBack},
		"a pass that has to wait":   {"Copying", queued, "Copying/Queued"},
		"a refusal": {
			"Copying", func(w *world) { w.volumes["a.1"].Status.Phase = v1alpha1.Refused }, "Reverting/Failed" + giveBack,
		},
		"a source that has grown": {
			"Copying", func(w *world) { w.volumes["a"].Status.Size = new(resource.MustParse("2Gi")) }, "Reverting/ClaimGrown" + giveBack,
		},
		"an interrupted start": {"Copying", func(w *world) { w.move.Status.Phase = "" }, "Reverting/Interrupted" + giveBack},
		"a claim being deleted": {
			"Copying", func(w *world) { w.claims["a"].DeletionTimestamp = new(metav1.Now()) }, "Reverting/ClaimGone" + giveBack,
		},
		"a volume bound anew":        {"Copying", func(w *world) { w.pvs["a"].Spec.ClaimRef.UID = "other" }, "Reverting/ClaimGone" + giveBack},
		"a deleted PersistentVolume": {"Copying", func(w *world) { delete(w.pvs, "a") }, "Reverting/Missing" + giveBack},
		"a removed target":           {sealSource, remove("a.1"), "Reverting/Missing" + giveBack},
		"a removed source":           {sealSource, remove("a"), "Reverting/Missing; a: save the PersistentVolume"},

		"an edit after saving": {
			removePersistentVolume, func(w *world) { w.pvs["a"].ResourceVersion = "edited" }, "Waiting; a: save the PersistentVolume",
		},
		"no pod is held back for a target that it cannot use": {savePersistentVolume, obstruct, "Copying/NoTarget"},
		"nor evicted for one":             {sealSource, sealed(obstruct), "Waiting/NoTarget"},
		"a seal from an etcd of the past": {startFinalPass, troubled("a", "Outdated"), "Reverting/Outdated" + giveBack},
		"a move that had ended before etcd went back": {
			sealSource, func(w *world) { w.volumes["a.1"].Status.Role = v1alpha1.Active }, "Waiting/Outdated",
		},
		"no eviction unless asked":              {sealSource, sealed(func(w *world) { w.move.Spec.Evict = false }), "Waiting"},
		"no eviction while a node is down":      {sealSource, sealed(nodeDown), "Waiting/NodeDown"},
		"no eviction while the agent is silent": {sealSource, sealed(unanswered("a")), "Waiting"},
		"no final pass on a stale seal":         {startFinalPass, unanswered("a"), "Waiting"},

		"no retiring on a stale answer":    {retireSource, unanswered("a.1"), "Finishing"},
		"no retiring for a lost target":    {retireSource, troubled("a.1", "Missing"), "Reverting/Missing" + giveBack},
		"no retiring while a node is down": {retireSource, nodeDown, "Finishing/NodeDown"},
		"a stranded pod is evicted unasked": {
			retireSource, func(w *world) { w.move.Spec.Evict, w.pods = false, []*corev1.Pod{ownedPod("late")} }, "Finishing/InUse; evict late",
		},
		"a stranded pod with no owner is not": {
			retireSource, func(w *world) { w.move.Spec.Evict, w.pods = false, []*corev1.Pod{{}} }, "Finishing/InUse",
		},
		"a pod on the target's node is not stranded": {
			retireSource, func(w *world) { w.volumes["a.1"].Spec.Node, w.pods = "old", []*corev1.Pod{{}} }, "Finishing; a: retire the source",
		},
		"the last moment to cancel":       {retireSource, cancel, "Reverting/Cancelled" + giveBack},
		"a deleted Move is undone":        {retireSource, func(w *world) { w.move = nil }, "Reverting/Cancelled" + giveBack},
		"the only whole copy is not lost": {retireSource, remove("a"), "Switching; a: activate the target"},

		"too late to cancel":        {activateTarget, cancel, "Switching; a: activate the target"},
		"a deleted Move is ended":   {activateTarget, func(w *world) { w.move = nil }, "Switching; a: activate the target"},
		"a source is retired first": {activateTarget, func(w *world) { w.volumes["a"].Status.Role = v1alpha1.Active }, "Switching"},
		"a retired source is kept":  {activateTarget, remove("a.1"), "Switching/Missing"},
		"and let go once the claim is forgotten": {
			eraseSource, func(w *world) { delete(w.volumes, "a.1"); delete(w.pvs, "a"); delete(w.claims, "a") }, "Switching; a: release the source",
		},

		"no erasing for an offline target": {eraseSource, troubled("a.1", "PoolOffline"), "Switching/PoolOffline"},
		"no erasing before binding":        {eraseSource, func(w *world) { w.pvs["a"].Status.Phase = corev1.VolumePending }, "Switching"},
		"no erasing for a lost claim":      {eraseSource, func(w *world) { delete(w.pvs, "a") }, "Switching/Missing"},
	} {
		w := evicting("a").until(string(test.at))
		test.change(w)
		if got := decide(w.observe()).String(); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestCancelDoesNotWaitForADeadTarget(t *testing.T) {
	w := evicting("a").until(string(startFinalPass))
	w.move.Spec.Cancel = true
	for range 20 {
		w.pass(1)
		w.answer("a")
		w.bind("a")
	}
	if w.move.Status.Phase != v1alpha1.MoveCancelled || w.volumes["a.1"].Spec.Order == nil {
		t.Errorf("the Move is %+v, and the target %+v", w.move.Status, w.volumes["a.1"].Spec)
	}
}

func (w *world) run() {
	for range 60 {
		w.pass(1)
		w.react()
	}
}

func TestWhatWasCopiedOutlastsADeadSource(t *testing.T) {
	w := evicting("a").until(string(sealSource))
	w.down["old"], w.move.Spec.Cancel = true, true
	w.run()
	if target := w.volumes["a.1"]; target == nil || target.Spec.Order != nil {
		t.Fatalf("with its source down, the target is %+v", target)
	}

	// This is what `forget` does.
	delete(w.claims, "a")
	delete(w.pvs, "a")
	delete(w.volumes, "a")
	if d := w.pass(1); d.String() != "Reverting/Cancelled; a: "+string(leaveTarget) || !strings.Contains(d.note, "is kept") {
		t.Errorf("after the source is forgotten: %s, with the note %q", d, d.note)
	}
}

func TestAfterTheFirstRetirementAMoveOnlyGoesForward(t *testing.T) {
	halfway := func() *world {
		w := evicting("a", "b").until(string(retireSource))
		w.pass(1)
		w.volumes["b.1"].Status.Reason, w.move.Spec.Cancel = v1alpha1.ReasonOffline, true
		if d := w.pass(2); d.String() != "Switching/PoolOffline" {
			t.Errorf("with the second target offline: %s", d)
		}
		return w
	}
	w := halfway()
	w.run()
	if node := w.checkEnd(t, 0); node != "new" || w.move.Status.Phase != v1alpha1.MoveSucceeded {
		t.Errorf("the claims are on node %s, and the Move is %+v", node, w.move.Status)
	}

	w = halfway()
	delete(w.volumes, "b.1")
	w.run()
	if status := w.move.Status; status.Phase != v1alpha1.MoveFailed || status.Reason != v1alpha1.ReasonSplit || !w.atRest() {
		t.Errorf("with the second target lost for good, the Move is %+v", status)
	}
}

func TestOpening(t *testing.T) {
	for want, status := range map[string]v1alpha1.MoveStatus{
		"Pending/ClaimBusy": opening(&v1alpha1.Move{}, nil, fmt.Errorf("claim %w", placement.ErrBusy)),
		"Failed/NoTarget":   opening(&v1alpha1.Move{}, nil, fmt.Errorf("claim has %w", placement.ErrNoTarget)),
		"Failed/Invalid":    opening(&v1alpha1.Move{}, nil, errors.New("no such claim")),
		"Succeeded/":        opening(&v1alpha1.Move{}, &placement.Plan{}, nil),
	} {
		if got := string(status.Phase) + "/" + status.Reason; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// breach names the promise that a world breaks, if any.
func (w *world) breach() string {
	for name := range w.claims {
		mountable, whole := 0, false
		for _, v := range w.copiesOf(name) {
			if v.Spec.Role == v1alpha1.Active || v.Status.Role == v1alpha1.Active {
				mountable++
			}
			whole = whole || v.Spec.Order == nil && v.Status.Phase == v1alpha1.Ready && v.Spec.Role != v1alpha1.Retired
			if w.mounted && v.Spec.Role == v1alpha1.Retired {
				return "a source was retired under its pod"
			}
			if w.rollsBack && v.Spec.Role == v1alpha1.Retired && (w.kept.Set == nil || !w.kept.Ready) {
				return "a rollback has not kept the present data"
			}
		}
		if mountable > 1 || !whole {
			return fmt.Sprintf("claim %s has %d active copies; a whole one: %t", name, mountable, whole)
		}
	}
	return ""
}

func TestAnyInterleavingEndsWithOneCopy(t *testing.T) { interleave(t, evicting) }

// interleave upsets a move of two claims at a random moment, among faults.
func interleave(t *testing.T, start func(claims ...string) *world) {
	t.Helper()
	names := []string{"a", "b", "a.1", "b.1"}
	endings := map[string]int{}
	for seed := range uint64(60) {
		random, w := rand.New(rand.NewPCG(seed, 0)), start("a", "b")
		upsetAt := random.IntN(300)
		for turn := 0; turn < 1500 && (turn <= upsetAt || !w.atRest()); turn++ {
			switch {
			case turn == upsetAt && seed%3 == 0:
				w.move.Spec.Cancel = true
			case turn == upsetAt && seed%3 == 1:
				w.move = nil
			case turn == upsetAt:
				w.stopPods()
				delete(w.claims, names[random.IntN(2)])
			case turn < 600 && random.IntN(25) == 0:
				[]map[string]bool{w.offline, w.down}[random.IntN(2)][[]string{"old", "new"}[random.IntN(2)]] = true
			case random.IntN(8) == 0:
				clear(w.offline)
				clear(w.down)
			case random.IntN(3) == 0:
				w.pass(random.IntN(3))
			default:
				w.answer(names[random.IntN(4)])
				w.bind(names[random.IntN(2)])
			}
			if breach := w.breach(); breach != "" {
				t.Fatalf("seed %d, turn %d: %s", seed, turn, breach)
			}
		}
		node := w.checkEnd(t, seed)
		endings[node]++
		if w.move != nil && len(w.claims) == 2 && (w.move.Status.Phase == v1alpha1.MoveSucceeded) != (node == "new") {
			t.Errorf("seed %d: the claims are on node %s, and the Move is %s", seed, node, w.move.Status.Phase)
		}
	}
	if endings["old"] < 10 || endings["new"] < 10 {
		t.Errorf("the upsets are badly spread: %v", endings)
	}
}

func (w *world) atRest() bool {
	return len(w.volumes) == len(w.claims) && len(w.pvs) == len(w.claims) &&
		(w.move == nil || w.move.Status.Phase.Finished()) && len(w.observe().parts) == 0
}

// checkEnd checks that nothing is left of a move, and returns the claims' node.
func (w *world) checkEnd(t *testing.T, seed uint64) (node string) {
	t.Helper()
	if !w.atRest() {
		t.Fatalf("seed %d: %d claims have %d Volumes and %d PersistentVolumes: %s", seed, len(w.claims), len(w.volumes), len(w.pvs), decide(w.observe()))
	}
	for name, claim := range w.claims {
		v, pv := w.copiesOf(name)[0], w.pvs[name]
		if node == "" {
			node = v.Spec.Node
		}
		_, marked := keyOfVolume(v)
		if marked || v.Spec.Sealed || v.Spec.Node != node || claim.Status.Phase != corev1.ClaimBound || !openAt(v).Suits(pv) ||
			pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete || !slices.Equal(pv.Finalizers, []string{"kept"}) {
			t.Fatalf("seed %d: claim %s is %s, and ended with %+v and %+v", seed, name, claim.Status.Phase, v, pv)
		}
	}
	return node
}
