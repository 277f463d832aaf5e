package memory

import "testing"

// Dropping a page that differed from the file would crash this very process.
func TestProcessGoesOnAfterUnmapping(t *testing.T) {
	if err := unmapBinary(); err != nil {
		t.Fatal(err)
	}
}
