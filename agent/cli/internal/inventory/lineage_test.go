package inventory_test

import (
	"strings"
	"testing"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	it "stowage.dev/stowage/agent/cli/internal/inventorytest"
)

func TestCancelIsOfferedUntilTheNewCopyHasTakenOver(t *testing.T) {
	for onDisk, want := range map[v1alpha1.Role]bool{v1alpha1.Incoming: true, v1alpha1.Active: false} {
		o := it.Healthy()
		it.Restoring(o).Status.Role = onDisk
		cure := inventory.TakeOverTrouble(inventory.New(*o).Lineage("pvc-1")).Cure
		if strings.Contains(cure, "--cancel") != want {
			t.Errorf("the new copy is %s on disk, and the cure is %q", onDisk, cure)
		}
	}
}

func TestARestoreIsOvertakenByAnUnnamedCopyOfItsEpochOrLater(t *testing.T) {
	for epoch, want := range map[int64]bool{1: false, 2: true, 3: true} {
		o := it.Healthy()
		next := it.Restoring(o)
		next.Name, next.Spec.Epoch = "pvc-1.2", 2
		it.Unclaimed(o.Pools[0], epoch, v1alpha1.Active)
		if got := inventory.Overtaken(inventory.New(*o).Lineage("pvc-1")); got != want {
			t.Errorf("a restore to epoch 2, and a copy of epoch %d: got %v", epoch, got)
		}
	}
}
