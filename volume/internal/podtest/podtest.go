// Package podtest runs writers in pods of their own: real processes in real control groups,
// with their volumes mounted where a kubelet would have them.
package podtest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/internal/podgroups"
	"stowage.dev/stowage/volume/volumetest"
)

// A Node can pause its pods.
type Node struct {
	*volumetest.Node

	Host *podgroups.Host
}

// Equip gives a node a kubelet's control groups, and restarts its store.
func Equip(t testing.TB, n *volumetest.Node) Node {
	t.Helper()
	host := podgroups.New(t)
	host.Make("kubepods")
	n.HostRoot = host.Root
	n.Restart()
	return Node{n, host}
}

// A Pod has a group, and the targets of its volumes.
type Pod struct {
	Group string
	Dirs  []string

	node Node
}

// NewPod mounts volumes for a pod that has no process yet.
func (n Node) NewPod(volumes ...volume.Copy) *Pod {
	uid := n.Record().Handle
	p := &Pod{Group: "kubepods/burstable/pod" + uid, node: n}
	n.Host.Make(p.Group)
	for _, c := range volumes {
		target := filepath.Join(n.Dir, "pods", uid, "volumes/kubernetes.io~csi", c.Handle, "mount")
		n.Check(os.MkdirAll(filepath.Dir(target), 0o700))
		n.Check(n.SetUp(c, volume.Spec{}, target))
		p.Dirs = append(p.Dirs, target)
	}
	return p
}

// Write starts the pod's writer, which runs until the test ends, and returns its process.
func (p *Pod) Write() *exec.Cmd {
	writer := exec.Command("/proc/self/exe")
	writer.Env, writer.Stderr = append(os.Environ(), writerVariable+"="+strings.Join(p.Dirs, "\n")), os.Stderr
	p.node.Host.Start(p.Group+"/container", writer)
	p.Advance()
	return writer
}

// Advance waits until the writer has counted on in all of its cells, and returns its count.
func (p *Pod) Advance() (count int64) {
	before := int64(-1)
	p.node.Eventually(func() (err error) {
		if count, err = cells[0].read(p.Dirs[0]); err == nil && before < 0 {
			before = count
		}
		if err == nil && count < before+2 {
			err = errors.New("the writer is stuck")
		}
		return err
	})
	return count - 1
}

// Paused reports whether the pod has been told to stop.
func (p *Pod) Paused() bool {
	text, err := os.ReadFile(p.node.Host.Path(p.Group + "/cgroup.freeze"))
	p.node.Check(err)
	return string(text) == "1\n"
}
