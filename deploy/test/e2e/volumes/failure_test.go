//go:build e2e

package volumes

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/kube/claimlock"
	"stowage.dev/stowage/deploy/test/internal/e2e"
	"stowage.dev/stowage/deploy/test/internal/sandbox"
)

// serial is for a test that harms the cluster: it waits for the last one's harm to heal.
func serial(t *testing.T) *e2e.Test {
	t.Helper()
	c := e2e.New(t)
	t.Cleanup(c.Ready)
	return c
}

func volumesOf(t *testing.T, c *e2e.Test) []v1alpha1.Volume {
	t.Helper()
	all := e2e.Must(c.Volumes.List(c.Ctx, metav1.ListOptions{}))(t).Items
	return slices.DeleteFunc(all, func(v v1alpha1.Volume) bool { return v.Spec.Claim.Namespace != c.Namespace })
}

func TestHundredClaimsWhileTheLockHolderIsKilled(t *testing.T) {
	const claims, pods = 100, 10
	c := serial(t)
	want(t, "the number of controllers", len(c.Controllers()), 3)
	class := c.Class(nil, immediate)

	// With the agents paused no claim can be finished before its holder dies.
	resume1, resume2 := c.Pause(c.Agent("node1")), c.Pause(c.Agent("node2"))
	for i := range claims {
		c.Claim(fmt.Sprintf("number%d", i), class, "16Mi")
	}
	var holder string
	c.Eventually("the first claim to be locked", func() error {
		claim := e2e.Must(c.Claims().Get(c.Ctx, "number0", metav1.GetOptions{}))(t)
		if holder = e2e.Must(claimlock.Read(claim))(t).HolderIdentity; holder == "" {
			return errors.New("it has no holder")
		}
		return nil
	})
	// The pod goes too, or its next container would carry on under the same name.
	system := c.Kube.CoreV1().Pods(e2e.SystemNamespace)
	c.Kill(e2e.Must(system.Get(c.Ctx, holder, metav1.GetOptions{}))(t))
	c.NoError(system.Delete(c.Ctx, holder, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	killed := time.Now()
	resume1()
	resume2()

	c.Eventually("all claims to be bound", func() error {
		// A scheduler up to 1.34 can miss this mark if it comes just as it looks at a pod, and then waits five minutes.
		bound := slices.DeleteFunc(claimsIn(t, c, corev1.ClaimBound), func(claim corev1.PersistentVolumeClaim) bool {
			return !metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnBindCompleted)
		})
		if len(bound) < claims {
			return fmt.Errorf("%d are", len(bound))
		}
		return nil
	})
	t.Logf("all claims were bound %v after the kill", time.Since(killed).Round(time.Second/10))
	first := e2e.Must(c.Claims().Get(c.Ctx, "number0", metav1.GetOptions{}))(t)
	if lock := e2e.Must(claimlock.Read(first))(t); lock.HolderIdentity == holder || lock.LeaderTransitions == 0 {
		t.Errorf("no other replica took over the lock of %s: %+v", holder, lock)
	}
	want(t, "the number of Volumes", len(volumesOf(t, c)), claims)
	var onDisk int64
	for _, node := range c.Sandbox.Nodes() {
		onDisk += number(t, c.OnHost(node, "grep -l "+c.Namespace+" /var/lib/stowage/copies/*/record.json | wc -l"))
	}
	want(t, "the number of copies on the disks", onDisk, claims)

	for i := range pods {
		c.Pod(fmt.Sprintf("number%d", i), fmt.Sprintf("number%d", i))
	}
	for i := range pods {
		c.Running(fmt.Sprintf("number%d", i))
	}
	c.Clean()
}

func TestAgentKilledAtRandomLeavesNothing(t *testing.T) {
	const claims = 30
	c := serial(t)
	random := rand.New(rand.NewPCG(1, 2))
	// The kills are spread by the work's progress, so that they hit it on any machine.
	killDuring := func(what string, done func() int) {
		next := 1 + random.IntN(5)
		c.Eventually(what, func() error {
			count := done()
			if count >= claims {
				return nil
			}
			if count >= next {
				c.KillAgent("node1")
				next = count + 1 + random.IntN(15)
			}
			return fmt.Errorf("%d are", count)
		})
	}
	podsIn := func(selector string) int {
		return len(e2e.Must(c.Pods().List(c.Ctx, metav1.ListOptions{FieldSelector: selector}))(t).Items)
	}

	for i := range claims {
		name := fmt.Sprintf("number%d", i)
		c.Claim(name, []string{"stowage", "stowage", "stowage-directory"}[i%3], "16Mi")
		c.Pod(name, name, e2e.OnNode("node1"), e2e.Script("set -e; test ! -e /data/mine; touch /data/mine"),
			func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever })
		if i == claims/2 {
			c.KillAgent("node1")
		}
	}
	killDuring("the claims to be bound", func() int { return len(claimsIn(t, c, corev1.ClaimBound)) })
	killDuring("the pods to be done", func() int { return podsIn("status.phase=Succeeded") })
	c.NoError(c.Pods().DeleteCollection(c.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	c.NoError(c.Claims().DeleteCollection(c.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	killDuring("the volumes to be gone", func() int { return claims - len(volumesOf(t, c)) })
	c.Clean()
}

func TestClaimDeletedWhileTheControllersAreDead(t *testing.T) {
	c := serial(t)
	resumeAgent := c.Pause(c.Agent("node1"))
	claim := c.Claim("data", c.Class(nil, immediate, onlyOn("node1")), "32Mi")
	awaitPhase := func(phase v1alpha1.Phase) {
		c.Eventually(fmt.Sprintf("a Volume in the phase %q", phase), func() error {
			v, err := c.Volumes.Get(c.Ctx, "pvc-"+string(claim.UID), metav1.GetOptions{})
			if err == nil && v.Status.Phase != phase {
				return fmt.Errorf("it is %s", v.Status.Phase)
			}
			return err
		})
	}
	awaitPhase("")
	controllers := c.Controllers()
	for i := range controllers {
		c.Pause(&controllers[i])
	}
	resumeAgent()
	awaitPhase(v1alpha1.Ready)
	want(t, "the number of bound claims", len(claimsIn(t, c, corev1.ClaimBound)), 0)

	c.DeleteClaim("data")
	wantError(t, "the check for leftovers", c.Leftovers(), "the copy")
	for i := range controllers {
		c.Kill(&controllers[i])
	}
	c.Clean()
}

func TestSyncedDataSurvivesAPowerCut(t *testing.T) {
	c := serial(t)
	volumes := map[string][2]string{
		"ext4": {"stowage", "32Mi"}, "xfs": {"stowage", "512Mi"}, "directory": {"stowage-directory", "32Mi"}, "idle": {"stowage", "32Mi"},
	}
	for name, claim := range volumes {
		c.Claim(name, claim[0], claim[1])
		c.Pod(name, name, e2e.OnNode("node2"))
	}
	sums := map[string]string{}
	for name := range volumes {
		c.Running(name)
		sums[name] = c.Exec(name, "dd if=/dev/urandom of=/data/file bs=1M count=4 conv=fsync; sync /data; sha256sum /data/file")
	}
	c.DeletePod("idle")

	c.NoError(c.Sandbox.PowerOff(c.Ctx, "node2"))
	c.NoError(c.Sandbox.PowerOn(c.Ctx, "node2"))
	c.Pod("idle", "idle")
	for name, sum := range sums {
		var got string
		c.Eventually("the pod "+name+" to be back", func() (err error) {
			got, err = c.TryExec(name, "touch /data/new; sha256sum /data/file")
			return err
		})
		want(t, "the checksum in "+name, got, sum)
	}
	c.Clean()
}

func TestRestartsDisturbNoPod(t *testing.T) {
	c := serial(t)
	c.Claim("data", "stowage", "32Mi")
	c.Run("writer", "data", e2e.OnNode("node1"),
		e2e.Script("trap exit TERM; while echo line >>/data/log && sync /data/log; do sleep 0.1; done"))
	device, _ := mountOf(c, "writer")

	for _, restart := range []struct {
		name string
		do   func()
	}{
		{"kubelet", func() { c.NoError(c.Sandbox.RestartDaemon(c.Ctx, "node1", sandbox.Kubelet)) }},
		{"agent", func() { c.KillAgent("node1") }},
		{"agent-pod", func() { c.ReplaceAgent("node1") }},
	} {
		restart.do()
		// Only a driver that has registered again can mount for a new pod.
		c.Run(restart.name, "data")
		got, _ := mountOf(c, restart.name)
		want(t, "the device after a restart of the "+restart.name, got, device)
	}
	want(t, "the writer's restarts", c.Running("writer").Status.ContainerStatuses[0].RestartCount, 0)
	c.Clean()
}

func TestDeletedNodeRegistersAgain(t *testing.T) {
	c := serial(t)
	c.Claim("data", "stowage", "32Mi")
	c.Run("before", "data", e2e.OnNode("node2"))
	c.Exec("before", "echo kept >/data/file")
	c.DeletePod("before")
	pv := c.Bound("data")

	c.NoError(c.Kube.CoreV1().Nodes().Delete(c.Ctx, "node2", metav1.DeleteOptions{}))
	c.Consistently(2*time.Second, "the claim stays bound", func() error {
		if len(claimsIn(t, c, corev1.ClaimBound)) != 1 {
			return errors.New("it is not")
		}
		return nil
	})
	c.NoError(c.Sandbox.RestartDaemon(c.Ctx, "node2", sandbox.Kubelet))
	c.Run("after", "data")
	want(t, "the file", c.Exec("after", "cat /data/file"), "kept")
	want(t, "the PersistentVolume's UID", c.Bound("data").UID, pv.UID)
}

func TestWithNoAPIServerOnlyUnmountingWorks(t *testing.T) {
	c := serial(t)
	c.Claim("data", "stowage", "32Mi")
	pod := c.Run("pod", "data", e2e.OnNode("node1"))
	pv, target := c.Bound("data"), kubeletDir+"/"+c.Namespace
	c.NoError(publish(t, c, "node1", pod, pv, target))

	start := func() { c.NoError(c.Sandbox.StartDaemon(c.Ctx, sandbox.Control, sandbox.APIServer)) }
	t.Cleanup(start)
	c.NoError(c.Sandbox.StopDaemon(c.Ctx, sandbox.Control, sandbox.APIServer))
	_, err := driverOn(t, c, "node1").NodeUnpublishVolume(c.Ctx,
		&csi.NodeUnpublishVolumeRequest{VolumeId: pv.Spec.CSI.VolumeHandle, TargetPath: target})
	c.NoError(err)
	wantError(t, "a mount that cannot be checked", publish(t, c, "node1", pod, pv, target), "read pod")
	c.OnHost("node1", "test ! -e "+target)

	start()
	c.Clean()
}

func TestPoolWhoseDiskComesLate(t *testing.T) {
	const disk = "/mnt/late"
	c := serial(t)
	c.NoError(c.Sandbox.UnmountDisk(c.Ctx, "node1", disk))
	// comesLate starts a pod, and mounts the disk once the waiting object says why it waits.
	comesLate := func(pod, waiting string) {
		c.Pod(pod, "data")
		c.Event(waiting, "offline")
		want(t, "what is under the bare mount point", c.OnHost("node1", "ls -A "+disk), "")
		restarts := c.Agent("node1").Status.ContainerStatuses[0].RestartCount
		c.NoError(c.Sandbox.MountDisk(c.Ctx, "node1", disk))
		c.Running(pod)
		want(t, "the agent's restarts", c.Agent("node1").Status.ContainerStatuses[0].RestartCount, restarts)
	}
	c.Claim("data", c.Class(map[string]string{"pool": "late"}), "32Mi")
	comesLate("first", "data")
	c.Exec("first", "echo kept >/data/file")
	c.DeletePod("first")

	c.Eventually("the disk to be idle", func() error { return c.Sandbox.UnmountDisk(c.Ctx, "node1", disk) })
	c.ReplaceAgent("node1")
	comesLate("second", "second")
	want(t, "the file", c.Exec("second", "cat /data/file"), "kept")
	c.Clean()
}
