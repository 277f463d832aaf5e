package v1alpha1

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

func TestNamesFitWhateverTheNodeIsCalled(t *testing.T) {
	if got := TopologyValue("node1") + " " + PoolName("node1", "fast"); got != "node1 node1.fast" {
		t.Errorf("a short name became %q", got)
	}
	seen := map[string]bool{}
	for length := 1; length < validation.DNS1123SubdomainMaxLength/2; length++ {
		node := strings.Repeat("n.", length) + "n"
		label, pool := TopologyValue(node), PoolName(node, "default")
		if problems := append(validation.IsValidLabelValue(label), validation.IsDNS1123Subdomain(pool)...); len(problems) > 0 {
			t.Errorf("node %s: %v", node, problems)
		}
		if seen[label] || seen[pool] {
			t.Errorf("node %s shares a name with another", node)
		}
		seen[label], seen[pool] = true, true
	}
}
