package output

import (
	"strings"
	"testing"
)

func TestBytes(t *testing.T) {
	for n, want := range map[int64]string{0: "0", 1023: "1023", 64 << 20: "64Mi", 3 << 29: "1.5Gi", 1<<30 - 1: "1Gi", 1<<63 - 1: "8Ei"} {
		if got := Bytes(n); got != want {
			t.Errorf("%d: got %s, want %s", n, got, want)
		}
	}
}

func TestTableKeepsEachCellInItsPlace(t *testing.T) {
	var got strings.Builder
	if err := Table(&got, [][]string{{"NAME", "PODS"}, {"a\tb\n\x1b[2Jé", ""}}); err != nil {
		t.Fatal(err)
	}
	if want := "NAME        PODS\na b  [2Jé   <none>\n"; got.String() != want {
		t.Errorf("got %q, want %q", got.String(), want)
	}
}
