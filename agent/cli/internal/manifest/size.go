package manifest

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

var (
	// misspelled matches a number and a unit as people write them: 5GB, 5 gib, 500m.
	misspelled = regexp.MustCompile(`(?i)^\s*([0-9]*\.?[0-9]+)\s*([kmgtpe])(i?)b?\s*$`)
	// hugeExponent would keep ParseQuantity busy for minutes.
	hugeExponent = regexp.MustCompile(`[eE][-+]?[0-9]{3,}`)
	noUnit       = regexp.MustCompile(`^[0-9]{1,4}(\.[0-9]+)?$`)
)

// ParseSize reads the size of a claim. Its error gives the spelling that works,
// also for 500m and 5, which Kubernetes would take for half a byte and five bytes.
func ParseSize(text string) (resource.Quantity, error) {
	var none resource.Quantity
	if hugeExponent.MatchString(text) {
		return none, fmt.Errorf("size %q is out of range", text)
	}
	size, err := resource.ParseQuantity(text)
	switch {
	case err == nil && size.Sign() <= 0:
		return none, fmt.Errorf("size %q must be more than zero", text)
	case err != nil || strings.ContainsAny(text, "mun"):
		return none, fmt.Errorf("size %q is not a Kubernetes size: write %s", text, respell(text))
	case size.CmpInt64(math.MaxInt64) >= 0:
		return none, fmt.Errorf("size %q is out of range", text)
	case noUnit.MatchString(text):
		return none, fmt.Errorf("size %q has no unit: write %[2]sMi or %[2]sGi", text, text)
	}
	return size, nil
}

func respell(text string) string {
	parts := misspelled.FindStringSubmatch(text)
	if parts == nil {
		return "a number and a unit, such as 512Mi or 1.5Gi"
	}
	number, unit := parts[1], strings.ToUpper(parts[2])
	if parts[3] != "" {
		return number + unit + "i"
	}
	return fmt.Sprintf("%s%si (powers of 1024) or %[1]s%[3]s (powers of 1000)", number, unit, strings.Replace(unit, "K", "k", 1))
}
