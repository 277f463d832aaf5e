package pool

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	// kubeletReserve is clear of the kubelet's default eviction thresholds, 10% and 15%.
	kubeletReserve = 20
	// diskReserve leaves a disk of the pool's own some room for metadata.
	diskReserve = 2
)

// Reserve is the space that a pool leaves to the host. Its zero value is the default.
type Reserve struct {
	given   bool
	percent float64
	size    int64
}

// ParseReserve parses a share of the filesystem ("10%"), a size ("5Gi"), or "".
func ParseReserve(text string) (Reserve, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return Reserve{}, nil
	}
	if number, ok := strings.CutSuffix(text, "%"); ok {
		if percent, err := strconv.ParseFloat(number, 64); err == nil && percent >= 0 && percent <= 100 {
			return Reserve{given: true, percent: percent}, nil
		}
	} else if size, err := resource.ParseQuantity(text); err == nil && size.Sign() >= 0 && size.CmpInt64(maxSize) <= 0 {
		return Reserve{given: true, size: size.Value()}, nil
	}
	return Reserve{}, fmt.Errorf("reserve %q is neither a share from 0%% to 100%% nor a size such as 5Gi", text)
}

func (r Reserve) bytes(capacity int64, sharedWithKubelet bool) int64 {
	switch {
	case r.given:
	case sharedWithKubelet:
		r.percent = kubeletReserve
	default:
		r.percent = diskReserve
	}
	return r.size + int64(float64(capacity)*r.percent/100)
}

// formatSize spells a size as a claim does, rounded down to whole MiB if it is large.
func formatSize(size int64) string {
	if size >= 16<<20 {
		size &^= 1<<20 - 1
	}
	return resource.NewQuantity(size, resource.BinarySI).String()
}
