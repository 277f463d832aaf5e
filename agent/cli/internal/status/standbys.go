package status

import (
	"fmt"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/internal/lineage"
)

// checkStandbys gives each its own item, so that none is taken for the trouble of a pod.
func (f *findings) checkStandbys() {
	for _, s := range f.Standbys {
		var copies lineage.Lineage
		if claim := f.Claim(s.Namespace, s.Name); claim != nil {
			copies = f.Lineage(f.HandleOf(claim))
		}
		f.add("standby "+s.Namespace+"/"+s.Name, "", f.StandbyTrouble(s, copies, f.now))
	}
}

// checkAuxiliary reports what no Standby tells of a copy that no pod depends on.
func (f *findings) checkAuxiliary(l lineage.Lineage, c *lineage.Copy) {
	claim := c.Storage.Claim
	object, wish := fmt.Sprintf("standby %s (claim %s/%s)", c.Name(), claim.Namespace, claim.Name), f.Standby(claim.Namespace, claim.Name)
	switch reason, message := inventory.Unhealthy(c.Volume); {
	case f.dead(c.Location) || c.Standing != lineage.StandingBy && !c.Spare() || l.Reused(c):
	case l.TakingOver() != nil:
		// No copy is live for a moment of that, and its own item says how to go on.
	case l.Live == nil:
		f.add(object, c.Node, f.OrphanTrouble(l, c))
	case !c.Spare() && reason != "" && reason != v1alpha1.ReasonQueued && (wish == nil || wish.Trouble() == ""):
		f.report(object, c.Node, fmt.Sprintf("this copy, which no pod uses, is unhealthy (%s): %s", reason, message), "see the log of the agent on "+c.Node)
	}
}

// orFailOver puts a failover ahead of the other cures for a dead node or disk, if any of its volumes could have one.
func (f *findings) orFailOver(trouble *inventory.Trouble, stranded []*v1alpha1.Volume) *inventory.Trouble {
	var saved []lineage.Lineage
	for _, v := range stranded {
		if l := f.Lineage(v.Spec.Handle); l.Current() == v && inventory.Fallback(l) != nil {
			saved = append(saved, l)
		}
	}
	switch len(saved) {
	case 0:
		return trouble
	case 1:
		return inventory.OrFailOver(trouble, saved[0], f.now)
	}
	return &inventory.Trouble{Problem: trouble.Problem, Cure: fmt.Sprintf(
		"if you cannot wait, `stowage failover --node %s` switches %d of its claims to their standbys; otherwise %s", saved[0].Live.Node, len(saved), trouble.Cure)}
}
