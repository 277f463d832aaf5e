package move

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

// forget does what the command of that name does to a claim's objects.
func (w *world) forget(t *testing.T, name, node string) {
	t.Helper()
	if w.lineageOf(name, w.copiesOf(name)...).Rebinding() {
		// The command refuses, and is run again.
		w.run()
	}
	if w.lineageOf(name, w.copiesOf(name)...).Rebinding() || w.claims[name] != nil && w.pvs[name] == nil {
		t.Errorf("the PersistentVolume of claim %s is never replaced: %s", name, decide(w.observe()))
	}
	if l := w.lineageOf(name, w.copiesOf(name)...); l.Live != nil && l.Live.Node == node && l.Heir() == nil {
		delete(w.claims, name)
		delete(w.pvs, name)
		w.stopPods()
	}
	for _, v := range w.copiesOf(name) {
		if v.Spec.Node == node {
			delete(w.volumes, v.Name)
		}
	}
}

// after lets the controller, with one step, and everyone else take turns.
func (w *world) after(turns int) *world {
	for turn := range turns {
		if turn%2 == 0 {
			w.pass(1)
		} else {
			w.react()
		}
	}
	return w
}

func TestAMoveEndsWheneverEitherNodeIsForgotten(t *testing.T) {
	for name, meanwhile := range map[string]func(*world){
		"nothing":      func(*world) {},
		"a wait":       (*world).run,
		"a cancelling": func(w *world) { w.move.Spec.Cancel = true; w.run() },
		"its last word": func(w *world) {
			w.offline, w.down = w.down, map[string]bool{}
			w.run()
			w.down = w.offline
		},
	} {
		for _, node := range []string{"old", "new"} {
			t.Run(node+" after "+name, func(t *testing.T) { loseAtEachTurn(t, evicting, node, meanwhile) })
		}
		t.Run("a rollback's after "+name, func(t *testing.T) { loseAtEachTurn(t, rollingBackOnOneNode, "old", meanwhile) })
	}
}

func rollingBackOnOneNode(claims ...string) *world {
	w := rollingBack(claims...)
	for _, v := range w.volumes {
		v.Spec.Node = "old"
	}
	return w
}

func loseAtEachTurn(t *testing.T, start func(...string) *world, node string, meanwhile func(*world)) {
	t.Parallel()
	for turns, ended := 0, false; !ended; turns++ {
		w := start("a", "b").after(turns)
		ended, w.down[node] = w.atRest(), true
		meanwhile(w)
		w.forget(t, "a", node)
		w.forget(t, "b", node)
		w.run()
		w.salvage()
		if err := w.checkForgotten(); err != nil {
			t.Errorf("lost at turn %d: %v", turns, err)
		}
	}
}

// salvage takes each claim out of the move whose source retired just as its target was forgotten.
func (w *world) salvage() {
	for name := range w.claims {
		if v := w.volumes[name]; v != nil && v.Spec.Role == v1alpha1.Retired && v.Spec.Order == nil && len(w.copiesOf(name)) == 1 {
			delete(w.volumes, name)
			delete(w.claims, name)
			w.run()
		}
	}
}

func TestAMoveNeverErasesTheLastCopyWhateverObjectsVanish(t *testing.T) {
	for _, start := range []func(...string) *world{evicting, rollingBack} {
		for seed := range uint64(120) {
			random := rand.New(rand.NewPCG(seed, 0))
			w := start("a", "b").after(random.IntN(90))
			for range 1 + random.IntN(3) {
				name := []string{"a", "b", "a.1", "b.1"}[random.IntN(4)]
				switch random.IntN(4) {
				case 0:
					delete(w.claims, name)
				case 1:
					delete(w.pvs, name)
				default:
					delete(w.volumes, name)
				}
			}
			var served []string
			for name := range w.claims {
				if w.hasWhole(name) {
					served = append(served, name)
				}
			}
			w.run()
			for _, name := range served {
				if !w.hasWhole(name) {
					t.Errorf("seed %d: claim %s has lost its last copy: %+v", seed, name, w.move.Status)
				}
			}
		}
	}
}

// hasWhole leaves out a rollback's data of the past, which its snapshot still has.
func (w *world) hasWhole(name string) bool {
	return slices.ContainsFunc(w.copiesOf(name), func(v *v1alpha1.Volume) bool {
		return v.Spec.Order == nil && v.Status.Phase == v1alpha1.Ready && (!w.rollsBack || v.Spec.Role != v1alpha1.Incoming)
	})
}

func (w *world) checkForgotten() error {
	if s := w.observe(); len(s.parts) > 0 || !w.move.Status.Phase.Finished() {
		return fmt.Errorf("the move is still at %s", decide(s))
	}
	for name := range w.claims {
		v, pv := w.lineageOf(name, w.copiesOf(name)...).Current(), w.pvs[name]
		if v == nil || v.Spec.Sealed || v.Status.Phase != v1alpha1.Ready || pv == nil || !openAt(v).Suits(pv) {
			return fmt.Errorf("claim %s cannot be mounted after %s: %s", name, w.move.Status.Phase, w.move.Status.Message)
		}
	}
	return nil
}
