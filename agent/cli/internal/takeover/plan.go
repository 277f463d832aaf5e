package takeover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/placement"
)

// Wish asks for a new copy for one claim.
type Wish struct {
	Present

	// Storage, in a pool of the name Pool, is filled from Source by an agent that has Needs.
	Storage v1alpha1.Storage
	Pool    string
	Source  *v1alpha1.Source
	Needs   []v1alpha1.Feature
	// After is an epoch that the volume is known to have had.
	After int64
	// Group is shared by the wishes of a namespace that take over together, as do those that share a pod.
	Group string
	// Origin says in the plan where the data is from, and how old it is.
	Origin string
	Mark   lineage.TakeOver
	// Then runs once the claim is bound to the new copy. It may run more than once.
	Then func(context.Context) error
}

// Options are the user's.
type Options struct {
	// Node, if set, is where the new copies are to be.
	Node string
	// Evict stops the claims' pods. Without it the take-over waits for them to stop.
	Evict bool
}

// Planner adds take-overs to a plan.
type Planner struct {
	*plan.Plan
	Options

	Client  *client.Set
	Cluster *placement.Cluster
	News    *plan.News
}

// TakeOver plans the wishes, or what is left of them.
func (p Planner) TakeOver(wishes []Wish) error {
	run := ""
	for _, w := range wishes {
		if err := w.checkNotOvertaken(); err != nil {
			return err
		}
		run = cmp.Or(run, lineage.TakeOverOf(p.begun(w)).Run)
	}
	var groups []*group
	var obstacles []error
	for _, together := range p.groups(p.unfinished(wishes, run)) {
		run = cmp.Or(run, string(uuid.NewUUID()))
		g, err := p.begin(together, run)
		groups, obstacles = append(groups, g), append(obstacles, err)
	}
	if err := errors.Join(obstacles...); err != nil {
		return err
	}
	stop := "wait for the running ones to stop"
	if p.Evict {
		stop = "evict the running ones"
	}
	p.Add("once the data has arrived, hold back new pods, "+stop+", set the present data aside, and switch", p.follow(groups))
	return nil
}

// begun returns the Volume that an earlier run has made for a wish, if that can go on.
func (p Planner) begun(w Wish) *v1alpha1.Volume {
	v := w.Copies.TakingOver()
	if v == nil || lineage.TakeOverOf(v).Data != w.Mark.Data || cmp.Or(p.Node, v.Spec.Node) != v.Spec.Node {
		return nil
	}
	// A node makes no copy twice, and takes none back that it has refused, retired or set aside.
	if c := w.Copies.Find(v); !c.Reachable || c.Missing() || c.Standing != lineage.Arriving && c.Standing != lineage.Live {
		return nil
	}
	return v
}

// unfinished leaves out the claims that the interrupted run has finished, and whose pods may have written since.
func (p Planner) unfinished(wishes []Wish, run string) []Wish {
	return slices.DeleteFunc(slices.Clone(wishes), func(w Wish) bool {
		mark := lineage.TakeOverOf(w.Copies.Current())
		done := run != "" && mark.Ended && mark.Run == run && mark.Data == w.Mark.Data && w.Copies.Live.Serves() && w.Copies.TakingOver() == nil
		if done {
			p.Notef("Claim %s has got the data of %s already.", w.Present, mark.From)
		}
		return done
	})
}

// groups joins the wishes that must switch at one moment, on one node.
func (p Planner) groups(wishes []Wish) (groups [][]Wish) {
	for _, w := range wishes {
		tied, joined := p.Cluster.Tied(inventory.ClaimKey(w.Claim)), []Wish{}
		groups = slices.DeleteFunc(groups, func(g []Wish) bool {
			joins := slices.ContainsFunc(g, func(other Wish) bool {
				return other.Claim.Namespace == w.Claim.Namespace && (other.Group == w.Group || slices.Contains(tied, other.Claim.Name))
			})
			if joins {
				joined = append(joined, g...)
			}
			return joins
		})
		groups = append(groups, append(joined, w))
	}
	return groups
}

// begin plans the Volumes that a group lacks.
func (p Planner) begin(wishes []Wish, run string) (*group, error) {
	g, where := &group{evict: p.Evict}, v1alpha1.MoveSpec{Node: p.Node, Evict: p.Evict}
	var missing []Wish
	var copies []placement.Replacement
	for _, w := range wishes {
		v := p.begun(w)
		if v != nil {
			where.Node = v.Spec.Node
			p.Notef("Claim %s is being given %s. That goes on, on %s.", w.Present, w.Origin, v.Spec.Node)
		} else {
			v = w.volume(run)
			missing, copies = append(missing, w), append(copies, placement.Replacement{Claim: w.Claim, Volume: v, Needs: w.Needs})
		}
		g.members = append(g.members, member{claim: w.Claim, volume: v, then: w.Then})
	}
	if len(copies) == 0 {
		return g, nil
	}
	placed, err := p.Cluster.Replace(copies, where)
	if err != nil {
		return nil, err
	}
	for i, w := range missing {
		v := copies[i].Volume
		p.Add(fmt.Sprintf("start to fill a new copy of claim %s (%s) in pool %s on %s from %s", w.Present, &v.Spec.Size, v.Spec.Pool, v.Spec.Node, w.Origin),
			func(ctx context.Context) error {
				_, err := p.Client.Volumes().Create(ctx, v, metav1.CreateOptions{})
				return err
			})
		p.notePresent(w.Present)
	}
	p.notePods(placed)
	return g, nil
}

// volume returns the wish's Volume, on the node that the claim is on now.
func (w Wish) volume(run string) *v1alpha1.Volume {
	at := v1alpha1.Location{Handle: w.Handle, Epoch: w.nextEpoch(w.After), Pool: w.Pool}
	if model := w.model(); model != nil {
		at.Node = model.Spec.Node
	}
	v := &v1alpha1.Volume{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.VolumeName(at.Handle, at.Epoch)},
		Spec:       v1alpha1.VolumeSpec{Location: at, Storage: w.Storage, Role: v1alpha1.Incoming, Source: w.Source.DeepCopy()},
	}
	v.Spec.Source.Final = true
	v.Spec.Claim = v1alpha1.ClaimReference{Namespace: w.Claim.Namespace, Name: w.Claim.Name, UID: w.Claim.UID}
	// A take-over that this one replaces may have the only record of the PersistentVolume.
	w.Mark.Run, w.Mark.Saved = run, lineage.TakeOverOf(w.Copies.TakingOver()).Saved
	w.Mark.Put(v)
	return v
}

func (p Planner) notePresent(present Present) {
	if v := present.Copies.TakingOver(); v != nil {
		p.Notef("The unfinished copy of claim %s from %s, on %s, is given up.", present, lineage.TakeOverOf(v).From, v.Spec.Node)
	}
	switch live := present.Copies.Live; {
	case live.Serves():
		p.Notef("Claim %s loses whatever was written since. Its present data stays on %s as %s, unused, until you discard that or delete the claim.",
			present, live.Node, live.Name())
	case live != nil:
		p.Notef("The present copy of claim %s, %s on %s, cannot be read. If it comes back it is kept, but no pod gets it.", present, live.Name(), live.Node)
	}
}

func (p Planner) notePods(placed *placement.Plan) {
	if placed.PodWarning != "" {
		p.Notef("Mind that %s.", placed.PodWarning)
	}
	var bare []string
	for _, pod := range placed.Pods {
		if metav1.GetControllerOf(pod) == nil && pod.Spec.NodeName != "" {
			bare = append(bare, "pod "+pod.Name)
		}
	}
	if len(bare) > 0 {
		p.Notef("Nothing will bring back %s once it has stopped.", strings.Join(bare, " or "))
	}
}

// Cancel plans to give up the take-overs of some claims, all or none.
func (p Planner) Cancel(claims []Present) error {
	g := &group{cancel: true}
	var names []string
	for _, present := range claims {
		if err := present.checkNotOvertaken(); err != nil {
			return err
		}
		v := present.Copies.TakingOver()
		if switched(v, present.Copies) {
			return fmt.Errorf("%w: claim %s; finish with `%s`", errTooLate, present, lineage.TakeOverOf(v).Command)
		}
		g.members, names = append(g.members, member{claim: present.Claim, volume: v}), append(names, present.String())
	}
	p.Add("let pods have the present data of "+strings.Join(names, " and ")+" again, and erase the unused new copies", p.follow([]*group{g}))
	return nil
}

func (p Planner) follow(groups []*group) func(context.Context) error {
	return func(ctx context.Context) error {
		err := plan.AwaitAll(ctx, p.News, groups, runner{p.Client, p.News}.advance)
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("%w; new pods may be held back until you run this again, or with --cancel", err)
		}
		return err
	}
}
