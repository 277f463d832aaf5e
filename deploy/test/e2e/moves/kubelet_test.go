//go:build e2e

package moves_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/deploy/test/internal/e2e"
	"stowage.dev/stowage/deploy/test/internal/sandbox"
)

// A move leaves a claim Lost for a moment. Here that lasts, so that the kubelet is sure to start in it.
func TestAKubeletThatStartsWhileTheClaimIsLostCostsNoWrite(t *testing.T) {
	s := newScene(t)
	t.Cleanup(s.Ready)
	s.ClaimOnNode1("tree", "stowage-directory", "16Mi")
	s.ClaimOnNode1("device", "stowage", "16Mi", e2e.Block)
	s.StatefulSet("tree", "tree")
	s.StatefulSet("device", "device", e2e.AsDevice)
	files := map[string]string{"tree": "/data/file", "device": "/dev/data"}
	pods := map[string]*corev1.Pod{}
	for name := range files {
		pods[name] = s.RunningOn(name+"-0", "node1")
		s.Do("move", name, "--to=node2", "--wait=false")
		s.reaches(name, v1alpha1.MoveWaiting, "waiting for pod "+name+"-0")
	}

	var resumes []func()
	for _, controller := range s.Controllers() {
		resumes = append(resumes, s.Pause(&controller))
	}
	var held []*corev1.PersistentVolume
	for name := range files {
		held = append(held, loseClaim(s.Test, name))
	}
	s.NoError(s.Sandbox.RestartDaemon(s.Ctx, "node1", sandbox.Kubelet))
	for name, pod := range pods {
		s.Event(name, "still runs in a container of pod "+string(pod.UID))
	}
	for _, pv := range held {
		pv.ResourceVersion, pv.UID = "", ""
		e2e.Must(s.Kube.CoreV1().PersistentVolumes().Create(s.Ctx, pv, metav1.CreateOptions{}))(t)
	}
	for _, resume := range resumes {
		resume()
	}

	sums := map[string]string{}
	for name, file := range files {
		s.Bound(name)
		sums[name] = s.Exec(name+"-0", fmt.Sprintf("dd if=/dev/urandom of=%s bs=4k count=1 conv=fsync; md5sum %[1]s", file))
		s.Do("move", name, "--evict", "--wait=false")
	}
	for name, file := range files {
		s.RunningOn(name+"-0", "node2")
		s.Says(s.Exec(name+"-0", "md5sum "+file), sums[name])
	}
	s.Clean()
}

// loseClaim deletes a claim's PersistentVolume, and returns it once the claim is Lost.
func loseClaim(c *e2e.Test, claim string) *corev1.PersistentVolume {
	pv := c.Bound(claim)
	c.Kubectl("delete", "pv", pv.Name, "--wait=false")
	c.Kubectl("patch", "pv", pv.Name, "--patch", `{"metadata": {"finalizers": null}}`)
	c.Kubectl("wait", "pvc", claim, "--for=jsonpath={.status.phase}=Lost", "--timeout=2m")
	return pv
}
