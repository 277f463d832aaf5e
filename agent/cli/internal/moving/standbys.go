package moving

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/makeup"
	"stowage.dev/stowage/agent/internal/placement"
)

// successorWait outlasts the controller's memory of having found no place for a standby.
const successorWait = 45 * time.Second

// A relocation is what becomes of the standbys in a scope. They take no Move: once their
// pool is closed, the controller makes new ones elsewhere, and then erases these.
type relocation struct {
	Scope

	leaving, obstacles []string
	// staying holds the names of the Volumes that the obstacles are about.
	staying sets.Set[string]
	// answers is false if the node could not carry out an order to erase.
	answers bool
	// filled is when a new standby was last seen being filled. Claims that share a pod leave
	// together, so one may wait long for another.
	filled time.Time
}

// relocate comes after evacuate, which closes the pools and takes the room that the volumes need.
func relocate(cluster *placement.Cluster, in *inventory.Inventory, scope Scope) *relocation {
	r := &relocation{Scope: scope, staying: sets.New[string](), answers: in.NodeTrouble(scope.Node) == nil}
	volumes, seen := residents(cluster.Volumes, scope), sets.New[string]()
	for _, v := range volumes {
		if l := cluster.Lineage(v.Spec.Handle); seen.Has(v.Name) || !inventory.Auxiliary(l, l.Find(v)) {
			continue
		}
		group := slices.DeleteFunc(slices.Clone(volumes), func(other *v1alpha1.Volume) bool {
			return other != v && (v.Spec.Rounds == nil || !slices.Contains(v.Spec.Rounds.Group, other.Name))
		})
		fate, err := r.fate(cluster, in, group)
		for _, v := range group {
			seen.Insert(v.Name)
			what := fmt.Sprintf("the standby of claim %s/%s", v.Spec.Claim.Namespace, v.Spec.Claim.Name)
			if err != nil {
				r.staying.Insert(v.Name)
				r.obstacles = append(r.obstacles, fmt.Sprintf("%s stays: %v; %s", what, err, orRemove(v)))
			} else {
				r.leaving = append(r.leaving, what+" "+fate)
			}
		}
	}
	return r
}

func orRemove(v *v1alpha1.Volume) string {
	return inventory.StandbyCommand(v.Spec.Claim.Namespace, v.Spec.Claim.Name, "--remove") + " does without it"
}

// fate says what the controller will do with standbys that take their rounds together.
func (r *relocation) fate(cluster *placement.Cluster, in *inventory.Inventory, group []*v1alpha1.Volume) (string, error) {
	var copies []placement.Replacement
	var node string
	for _, v := range group {
		l, claim := cluster.Lineage(v.Spec.Handle), cluster.ClaimOf(v)
		if l.Current() == nil || !l.Live.Serves() {
			return "", errors.New("it may be the last good copy, since the volume is out of reach")
		}
		if r.holdsUpMove(l) {
			return "", errors.New("it is replaced only once the claim's move here has ended; cancel that, or undrain to let it finish")
		}
		if claim == nil || v.Spec.Role != v1alpha1.StandingBy || r.successor(l) != nil {
			continue
		}
		if s := in.Standby(claim.Namespace, claim.Name); s != nil && s.Spec.Node != "" && s.Spec.Node != l.Live.Node {
			node = s.Spec.Node
		}
		live := l.Current().DeepCopy()
		live.Spec.Storage = makeup.Actual(live)
		copies = append(copies, placement.Replacement{Claim: claim, Volume: live, Needs: []v1alpha1.Feature{v1alpha1.FeatureStandby}})
	}
	switch {
	case len(copies) == 0:
		return "is erased here once it is not needed", nil
	case node == r.Node:
		return "", fmt.Errorf("its Standby names %s; name another node with --on", node)
	}
	placed, err := cluster.StandBy(copies, node)
	if err != nil {
		return "", err
	}
	return "is made anew on " + placed.Node + ", and then erased here", nil
}

// holdsUpMove reports whether a volume is on its way into the scope. Its move then waits for
// the scope to reopen, and its standby for the move.
func (r *relocation) holdsUpMove(l lineage.Lineage) bool {
	c := l.Destination()
	return c != nil && c.Standing == lineage.Arriving && r.holds(c.Node, c.Pool)
}

// successor returns a volume's standby outside the scope, or nil.
func (r *relocation) successor(l lineage.Lineage) *lineage.Copy {
	for _, c := range l.Standbys() {
		if c.Volume != nil && !r.holds(c.Node, c.Pool) {
			return c
		}
	}
	return nil
}

// await waits for the standbys to go, and for the copies that moves have left to become standbys.
func (r *relocation) await(ctx context.Context, set *client.Set, news *plan.News) error {
	var volumes []*v1alpha1.Volume
	if err := client.List(ctx, "the node's Volumes", set.Volumes().List, onNode(r.Node), &volumes); err != nil {
		return err
	}
	volumes = slices.DeleteFunc(volumes, func(v *v1alpha1.Volume) bool { return !r.holds(v.Spec.Node, v.Spec.Pool) || r.staying.Has(v.Name) })
	return plan.AwaitAll(ctx, news, volumes, func(ctx context.Context, v *v1alpha1.Volume) (string, error) {
		copies, err := inventory.VolumesOf(ctx, set, v.Spec.Handle)
		if err != nil {
			return "", err
		}
		pending, stuck := r.pending(lineage.Of(v.Spec.Handle, copies, nil, nil), v, news)
		if news.Lasted(v.Name, stuck) <= successorWait || news.Now().Sub(r.filled) <= successorWait {
			return pending, nil
		}
		cause := "see `stowage status`"
		if s, _ := client.Lookup(ctx, set.Standbys(v.Spec.Claim.Namespace).Get, v.Spec.Claim.Name); s != nil && s.Trouble() != "" {
			cause = s.Trouble()
		}
		return "", fmt.Errorf("the standby of claim %s/%s has not left: %s; %s", v.Spec.Claim.Namespace, v.Spec.Claim.Name, cause, orRemove(v))
	})
}

// pending says what a copy's going waits for, and whether nothing is at work on that.
func (r *relocation) pending(l lineage.Lineage, planned *v1alpha1.Volume, news *plan.News) (_ string, stuck bool) {
	c := l.Find(planned)
	if c == nil || !inventory.Auxiliary(l, c) {
		return "", false
	}
	v, next := c.Volume, r.successor(l)
	subject := v.Spec.Claim.Namespace + "/" + v.Spec.Claim.Name
	switch {
	case v.Status.Phase == v1alpha1.Erased, v.Spec.Order != nil && (!r.answers || v.Status.Reason == v1alpha1.ReasonOffline):
		return "", false
	case v.Spec.Order != nil:
		return plan.Erasure(v.Spec.Location, v.Status.Outcome), false
	case next != nil && next.Round() == nil:
		status := next.Volume.Status
		news.Tell(subject, "making a new standby on "+next.Node)
		news.Progress(subject, status.Progress)
		if stuck = status.Reason != "" && status.Reason != v1alpha1.ReasonQueued; !stuck {
			r.filled = news.Now()
		}
		return "node " + next.Node + " to fill the standby of claim " + subject, stuck
	}
	if l.Moving() {
		news.Tell(subject, "its standby is replaced once its move has ended")
	}
	return "the controller to replace the standby of claim " + subject, !l.Moving() || r.holdsUpMove(l)
}
