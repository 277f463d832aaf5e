package node

import "testing"

// Dropping a page that differed from the file would crash this very process.
func TestProcessGoesOnAfterShedding(t *testing.T) {
	if err := shedStartupMemory(); err != nil {
		t.Fatal(err)
	}
}
