package directory

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"stowage.dev/stowage/mount"
)

// Our projects lie well above those of administrators and of the kubelet.
const firstProject, projectCount = 1 << 24, 1 << 24

// projects hands out quota projects in turn, so that volumes that are made at the
// same time never get the same one.
type projects struct {
	start sync.Once
	last  atomic.Uint32
}

// unused returns a project that has neither a limit nor a file on path's filesystem.
func (p *projects) unused(path string) (uint32, error) {
	// A random start spares a restarted agent the search past its earlier projects.
	p.start.Do(func() { p.last.Store(rand.Uint32()) }) //nolint:gosec // Nothing here is secret.
	for range projectCount {
		project := firstProject + p.last.Add(1)%projectCount
		quota, err := mount.ProjectQuota(path, project)
		if err != nil || quota == (mount.Quota{}) {
			return project, err
		}
	}
	return 0, fmt.Errorf("every quota project of %s is taken", path)
}
