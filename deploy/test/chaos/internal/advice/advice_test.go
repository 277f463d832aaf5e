package advice

import (
	"fmt"
	"testing"
	"time"
)

func TestReadStep(t *testing.T) {
	claim, at := Claim{"shop-x1", "a3-0"}, time.Date(2026, 5, 1, 12, 0, 7, 0, time.UTC)
	for line, want := range map[string]Step{
		"  - start to roll shop-x1/a3-0 and shop-x1/a3-1 back by 4s, to snapshot a4 of 2026-05-01T12:00:07Z; evict pod a3-0": {claim, at, false},
		"  - start to fail over claim shop-x1/a3-0 from node1 to its standby on node2 (3s old, of 2026-05-01T12:00:09Z), " +
			"with claim shop-x1/a3-1 from node1 to its standby on node2 (5s old, of 2026-05-01T12:00:07Z)": {claim, at, false},
		"  - start to fill a new copy of claim shop-x1/a3-0 (32Mi) in pool xfs on node1 from backup shop-x1/a4, " +
			"which is 2s old (2026-05-01T12:00:07Z) and was saved file by file": {claim, at, true},
		"  - delete claim shop-x1/a3-0, giving up its 32Mi of data": {Claim: claim},

		"  - delete claim shop-x1/a3-0, holding on to its name":                         {},
		"  - start to roll shop-x1/a3-0 back":                                           {},
		"done: start to roll shop-x1/a3-0 back, to snapshot a4 of 2026-05-01T12:00:07Z": {},
	} {
		if got, found := ReadStep(line); got != want || found != (want != Step{}) {
			t.Errorf("%q gives %+v, want %+v", line, got, want)
		}
	}
}

func TestCommands(t *testing.T) {
	const (
		deadNode = "if you cannot wait, `stowage failover a -n b` switches to the standby; otherwise bring it back; if its disk is in another node, " +
			"run `stowage recover`; if both are gone for good, run `stowage forget node1`; before that, `stowage backup restore --claim c` brings it back"
		deadDisk = "mount its disk; if the disk is gone for good, run `stowage forget node1 --pool xfs`"
		salvage  = "if no better copy can be brought back, `stowage recover --salvage x.1` takes this one as it is"
		resume   = "unless that is still running, run `stowage backup restore x` again"
	)
	for _, c := range []struct {
		cure  string
		facts Facts
		want  string
	}{
		{deadNode, Facts{}, "[failover a -n b]"},
		{deadNode, Facts{Gone: []string{"xfs"}}, "[failover a -n b backup restore --claim c]"},
		{deadNode, Facts{Gone: []string{"xfs"}, NodeGone: true}, "[failover a -n b backup restore --claim c forget node1]"},
		{deadDisk, Facts{Gone: []string{"ext4"}}, "[]"},
		{deadDisk, Facts{Gone: []string{"xfs"}}, "[forget node1 --pool xfs]"},
		{salvage, Facts{}, "[]"},
		{salvage, Facts{NoBetterCopy: true}, "[recover --salvage x.1]"},
		{resume, Facts{Busy: true}, "[]"},
		{resume, Facts{}, "[backup restore x]"},
		{"its claim was deleted: `stowage recover --salvage x` takes this one as it is, or `stowage discard x` erases it", Facts{NoBetterCopy: true}, "[discard x]"},
		{"run `stowage recover` to get it back, or `stowage discard x` to erase it", Facts{}, "[discard x recover]"},
		{"name another node with `stowage standby a --on NODE -n b`, or see `stowage explain pvc/a`", Facts{}, "[]"},
	} {
		if got := fmt.Sprint(Commands(c.cure, c.facts)); got != c.want {
			t.Errorf("with %+v, %q gives %s, want %s", c.facts, c.cure, got, c.want)
		}
	}
}

func TestTheClaimOfAnItem(t *testing.T) {
	if got := (Item{Object: "pool node1.xfs", Problem: "no object names x.1 of claim shop/a3-0; it holds"}).Claim(); got != (Claim{"shop", "a3-0"}) {
		t.Errorf("got %+v", got)
	}
}
