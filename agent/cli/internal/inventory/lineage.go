package inventory

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/condition"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/volume"
)

func reporting(pools []*v1alpha1.Pool) map[string][]*v1alpha1.Pool {
	byHandle := map[string][]*v1alpha1.Pool{}
	for _, pool := range pools {
		for _, found := range pool.Status.Unclaimed {
			if found.Kind == string(volume.KindVolume) {
				byHandle[found.Handle] = append(byHandle[found.Handle], pool)
			}
		}
	}
	return byHandle
}

// Handles returns, in order, those of all volumes that an object or a pool tells of.
func (in *Inventory) Handles() []string {
	return sets.List(sets.KeySet(in.copies).Insert(slices.Collect(maps.Keys(in.reporting))...))
}

// Lineage returns what is known of a volume's copies.
func (in *Inventory) Lineage(handle string) lineage.Lineage {
	pools := slices.Clone(in.reporting[handle])
	for _, v := range in.copies[handle] {
		if pool := in.Pool(v.Spec.Node, v.Spec.Pool); pool != nil {
			pools = append(pools, pool)
		}
	}
	return lineage.Of(handle, in.copies[handle], pools, func(node string) bool { return condition.NodeReady(in.Node(node)) })
}

// Active returns the Volume of a handle that mounts.
func (in *Inventory) Active(handle string) *v1alpha1.Volume { return in.Lineage(handle).Current() }

// Demand says whether the data of a copy's volume is wanted, and by which claim. It
// needs the claims of all namespaces.
func (in *Inventory) Demand(c *lineage.Copy) (lineage.Demand, *corev1.PersistentVolumeClaim) {
	pvs := in.WithHandle(c.Handle)
	if len(pvs) == 0 {
		if claim := in.Claimant(c.Storage.Claim); claim != nil {
			return lineage.Wanted, claim
		}
		if claim := in.boundTo[c.Handle]; claim != nil {
			return lineage.Wanted, claim
		}
		// With no object left, the claim may have been lost with them and not deleted.
		if c.Volume == nil {
			return lineage.Unknown, nil
		}
	}
	demand := lineage.Unwanted
	for _, pv := range pvs {
		for _, claim := range []*corev1.PersistentVolumeClaim{in.boundTo[pv.Name], in.ClaimOf(pv)} {
			if claim != nil {
				return lineage.Wanted, claim
			}
		}
		if ref := pv.Spec.ClaimRef; ref == nil || ref.UID == "" {
			demand = lineage.Unknown
		}
	}
	return demand, nil
}

// Describe says what a copy is good for.
func Describe(c *lineage.Copy) string {
	switch round := c.Round(); {
	case c.Standing != lineage.StandingBy:
	case round != nil:
		return "a standby's data, of " + round.Instant.UTC().Format(time.RFC3339)
	case c.Whole:
		return "a standby's data, which is that of its last round"
	}
	switch c.Standing {
	case lineage.Live:
		return "the newest data"
	case lineage.Superseded:
		return "the data as it was when a move replaced this copy"
	case lineage.Diverged:
		return "data that may be older than the volume's, or have writes of its own"
	case lineage.Leaving:
		return "data that is being erased"
	default:
		return "an unfinished copy, which may be old, partial or damaged"
	}
}

// SalvageCommand returns the command that takes a copy for what it is, quoted for a message.
func SalvageCommand(c *lineage.Copy) string {
	return fmt.Sprintf("`stowage recover --salvage %s --node %s`", c.Name(), c.Node)
}

// UnnamedTrouble says what a copy that no object names is, and what to do with it.
func (in *Inventory) UnnamedTrouble(l lineage.Lineage, c *lineage.Copy) *Trouble {
	claim := c.Storage.Claim
	return &Trouble{fmt.Sprintf("no object names %s of claim %s/%s; it holds %s", c.Name(), claim.Namespace, claim.Name, Describe(c)), in.SpareCure(l, c)}
}

// SetAsideTrouble says what a copy is that another has taken over from, and what to do with it.
func (in *Inventory) SetAsideTrouble(l lineage.Lineage, c *lineage.Copy) *Trouble {
	return &Trouble{fmt.Sprintf("it was set aside when the claim was given other data, and still takes %s", &c.Storage.Size), in.SpareCure(l, c)}
}

// OrphanTrouble says what a standby, a retired or a diverged copy is whose volume has no live one, and what to do with it.
func (in *Inventory) OrphanTrouble(l lineage.Lineage, c *lineage.Copy) *Trouble {
	return &Trouble{"no pool reports the copy with the newest data; this one holds " + Describe(c), in.SpareCure(l, c)}
}

// SpareCure advises erasing only what lineage allows.
func (in *Inventory) SpareCure(l lineage.Lineage, c *lineage.Copy) string {
	demand, _ := in.Demand(c)
	discard := fmt.Sprintf("`stowage discard %s --node %s", c.Name(), c.Node)
	var cure string
	switch err := l.MayErase(c, demand); {
	case c == l.Live && err != nil:
		cure = "run `stowage recover` to get it back"
	case c == l.Live:
		cure = "its claim was deleted: run `stowage recover` to get it back, or " + discard + "` to erase it"
	case err == nil && c.Standing == lineage.StandingBy && demand != lineage.Unwanted && c.Node != l.Live.Node:
		cure = fmt.Sprintf("once the claim is bound, %s takes it up again, or %s` erases it",
			StandbyCommand(c.Storage.Claim.Namespace, c.Storage.Claim.Name, "--on "+c.Node), discard)
	case err == nil && l.Live == nil && c.Whole:
		cure = "its claim was deleted: " + SalvageCommand(c) + " takes this one as it is, or " + discard + "` erases it"
	case err == nil:
		cure = "run " + discard + "` to erase it"
	case c.Standing == lineage.Diverged && l.Live.Serves():
		cure = fmt.Sprintf("the copy on %s is in use; if you need nothing from this one, run %s --only-copy`", l.Live.Node, discard) + in.orReuse(l, c)
	case l.Live.Serves():
		cure = "it is kept until the copy on " + l.Live.Node + " has taken over for good"
	case l.Salvaging() != nil:
		cure = "it is kept until the salvage into " + l.Salvaging().Name + " has finished"
	case l.Live != nil:
		cure = fmt.Sprintf("bring back the copy in pool %s on %s; if that is lost, %s takes this one as it is", l.Live.Pool, l.Live.Node, SalvageCommand(c))
	default:
		cure = "if no better copy can be brought back, " + SalvageCommand(c) + " takes this one as it is"
	}
	return cure
}

// TakeOverTrouble says that a command has begun to give a volume other data, and has not finished.
func TakeOverTrouble(l lineage.Lineage) *Trouble {
	v := l.TakingOver()
	if v == nil {
		return nil
	}
	mark := lineage.TakeOverOf(v)
	if v == Promoted(l) {
		return &Trouble{"it is failing over to its standby on " + v.Spec.Node + ", and that has not finished",
			"the controller finishes that; `" + mark.Command + "` shows what it waits for"}
	}
	cure := "unless that is still running, run `" + mark.Command + "` again"
	if v.Spec.Role == v1alpha1.Incoming && l.Live != nil && l.Live.Volume != v {
		cure += "; with --cancel it keeps the present data"
	}
	return &Trouble{fmt.Sprintf("it is being given the data of %s, in %s on %s, and that has not finished", mark.From, v.Name, v.Spec.Node), cure}
}

// Overtaken reports whether a restore in place is from an etcd of the past: a copy that no object
// names has taken over since. The controller ends a failover of that kind itself.
func Overtaken(l lineage.Lineage) bool {
	v := l.TakingOver()
	return v != nil && v != Promoted(l) && l.Live.Serves() && l.Live.Volume == nil && l.Live.Epoch >= v.Spec.Epoch
}

// RecoveryTrouble says that a volume's objects have lost track of its data.
func RecoveryTrouble(l lineage.Lineage) *Trouble {
	if v := l.Salvaging(); v != nil {
		return &Trouble{"its salvage into " + v.Name + " has not finished", "unless that is still running, run `stowage recover`"}
	}
	if old := l.Replaced(); old != nil && l.Live == nil {
		return &Trouble{
			fmt.Sprintf("a move has replaced its copy on %s, and no pool reports the newer one", old.Node),
			"bring back any pool that is offline, and run `stowage recover`; if there is none, " + SalvageCommand(old) + " takes the data as it was then",
		}
	}
	if !l.NeedsRecovery() {
		return nil
	}
	cure := "run `stowage recover`"
	if !l.Live.Reachable {
		cure = "bring that pool back, and " + cure
	}
	return &Trouble{fmt.Sprintf("its newest data is in pool %s on %s, and its objects are out of date", l.Live.Pool, l.Live.Node), cure}
}
