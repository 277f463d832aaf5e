//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"stowage.dev/stowage/deploy/test/internal/run"
)

// Install installs or upgrades Stowage as Options.Values describes, and waits until it is ready.
func (c *Test) Install(values string) {
	c.t.Helper()
	c.NoError(c.install(c.Ctx, values))
}

// Ready waits until the controllers and the agents of all running nodes serve.
func (c *Test) Ready() {
	c.t.Helper()
	c.NoError(c.awaitReady(c.Ctx))
}

// Agent returns a node's agent, waiting if it is being replaced.
func (c *Test) Agent(node string) (pod *corev1.Pod) {
	c.t.Helper()
	c.Eventually("the agent of "+node, func() (err error) {
		pod, err = c.agent(c.Ctx, node)
		return err
	})
	return pod
}

// AgentLog returns the log of a node's current agent.
func (c *Test) AgentLog(node string) string {
	c.t.Helper()
	return c.Logs(SystemNamespace, c.Agent(node).Name)
}

// Controllers returns the controller's pods.
func (c *Test) Controllers() []corev1.Pod {
	c.t.Helper()
	return Must(c.Kube.CoreV1().Pods(SystemNamespace).List(c.Ctx, component("controller")))(c.t).Items
}

// Metrics returns the Prometheus metrics of one of Stowage's pods.
func (c *Test) Metrics(pod *corev1.Pod) string {
	c.t.Helper()
	return string(Must(c.get(c.Ctx, pod, "/metrics"))(c.t))
}

// Kill sends SIGKILL to a pod's container, waiting first for one to be running.
// The kubelet starts the next within a few seconds.
func (c *Test) Kill(pod *corev1.Pod) {
	c.t.Helper()
	// The runtime itself ends a container in this way, so the sandbox must allow it.
	c.signal(pod, "--signal=SIGKILL", "--all")
}

// Pause stops a pod's container until resume is called or the test ends.
func (c *Test) Pause(pod *corev1.Pod) (resume func()) {
	c.t.Helper()
	c.signal(pod, "--signal=SIGSTOP")
	resume = sync.OnceFunc(func() { c.signal(pod, "--signal=SIGCONT") })
	c.t.Cleanup(resume)
	return resume
}

func (c *Test) signal(pod *corev1.Pod, flags ...string) {
	c.t.Helper()
	ctr := func(args ...string) (string, error) {
		return run.Output(c.Sandbox.Command(c.Ctx, pod.Spec.NodeName, "ctr", append([]string{"--namespace=k8s.io"}, args...)...))
	}
	// The pod's status may still name a container that has ended.
	filter := fmt.Sprintf(`labels."io.kubernetes.pod.uid"==%q,labels."io.cri-containerd.kind"==container`, pod.UID)
	c.Eventually("a container of "+pod.Name+" to signal", func() error {
		containers, err := ctr("containers", "list", "--quiet", filter)
		for id := range strings.FieldsSeq(containers) {
			if _, err = ctr(slices.Concat([]string{"tasks", "kill"}, flags, []string{id})...); err == nil {
				return nil
			}
		}
		return errors.Join(errors.New("none is running"), err)
	})
}

// KillAgent is Kill for a node's agent. A kubelet before 1.32 waits up to minutes
// before it restarts a container again, so there the pod is replaced as well.
func (c *Test) KillAgent(node string) {
	c.t.Helper()
	agent := c.Agent(node)
	c.Kill(agent)
	kubelet := Must(c.Kube.CoreV1().Nodes().Get(c.Ctx, node, metav1.GetOptions{}))(c.t).Status.NodeInfo.KubeletVersion
	if version.MustParse(kubelet).Minor() < 32 {
		deleteAndWait(c, c.Kube.CoreV1().Pods(SystemNamespace), []string{agent.Name})
	}
}

// ReplaceAgent deletes a node's agent pod, and waits until the next one serves.
func (c *Test) ReplaceAgent(node string) {
	c.t.Helper()
	deleteAndWait(c, c.Kube.CoreV1().Pods(SystemNamespace), []string{c.Agent(node).Name})
	c.Ready()
}

// deleteNamespace also deletes pods and claims itself, because the namespace
// controller pauses for five seconds first.
func (c *Test) deleteNamespace() error {
	return errors.Join(
		ignoreNotFound(c.Kube.CoreV1().Namespaces().Delete(c.Ctx, c.Namespace, metav1.DeleteOptions{})),
		c.Pods().DeleteCollection(c.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
		c.Claims().DeleteCollection(c.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
}
