//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/gentype"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/deploy/test/internal/run"
)

// patience is long because a whole cluster shares the machine with its tests.
const patience = 3 * time.Minute

// Test is one test's view of the cluster. A test that harms a node, an agent or
// a controller must not call t.Parallel: the parallel ones then run after it.
type Test struct {
	*Cluster
	// Ctx lasts through the test's clean-up functions.
	Ctx       context.Context
	Namespace string
	// Moves, Backups and Standbys are those of the test's namespace.
	Moves    *gentype.ClientWithList[*v1alpha1.Move, *v1alpha1.MoveList]
	Backups  *gentype.ClientWithList[*v1alpha1.Backup, *v1alpha1.BackupList]
	Standbys *gentype.ClientWithList[*v1alpha1.Standby, *v1alpha1.StandbyList]

	t       testing.TB
	handles handleSet
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// New gives a test its own namespace. When the test ends the namespace is deleted,
// and if the test failed its events and Stowage's logs are kept for a report first.
func New(t testing.TB) *Test {
	t.Helper()
	c := &Test{Cluster: shared, Ctx: context.Background(), t: t}
	name := notInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: fmt.Sprintf("%.24s-", strings.Trim(name, "-"))}}
	c.Namespace = Must(c.Kube.CoreV1().Namespaces().Create(c.Ctx, namespace, metav1.CreateOptions{}))(t).Name
	c.Moves = typed[v1alpha1.Move, v1alpha1.MoveList](c.Cluster, "moves", c.Namespace)
	c.Backups = typed[v1alpha1.Backup, v1alpha1.BackupList](c.Cluster, "backups", c.Namespace)
	c.Standbys = typed[v1alpha1.Standby, v1alpha1.StandbyList](c.Cluster, "standbys", c.Namespace)
	t.Cleanup(func() {
		if t.Failed() {
			keepReport(t.Name(), c.report(c.Ctx, c.Namespace))
		}
		if err := c.deleteNamespace(); err != nil {
			t.Error(err)
		}
	})
	c.Eventually("the namespace's service account", func() error {
		_, err := c.Kube.CoreV1().ServiceAccounts(c.Namespace).Get(c.Ctx, "default", metav1.GetOptions{})
		return err
	})
	return c
}

// Must returns a function that gives the value, or fails a test with the error.
func Must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
		return value
	}
}

// NoError fails the test if err is not nil.
func (c *Test) NoError(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Claims returns the client for the test's claims.
func (c *Test) Claims() typedcorev1.PersistentVolumeClaimInterface {
	return c.Kube.CoreV1().PersistentVolumeClaims(c.Namespace)
}

// Pods returns the client for the test's pods.
func (c *Test) Pods() typedcorev1.PodInterface { return c.Kube.CoreV1().Pods(c.Namespace) }

// Eventually waits until check returns nil.
func (c *Test) Eventually(what string, check func() error) {
	c.t.Helper()
	c.Within(patience, what, check)
}

// Within waits until check returns nil, for no longer than limit.
func (c *Test) Within(limit time.Duration, what string, check func() error) {
	c.t.Helper()
	c.NoError(run.Until(c.Ctx, limit, what, check))
}

// Consistently fails the test if check returns an error at any time during a period.
func (c *Test) Consistently(period time.Duration, what string, check func() error) {
	c.t.Helper()
	for end := time.Now().Add(period); ; time.Sleep(250 * time.Millisecond) {
		if err := check(); err != nil {
			c.t.Fatalf("%s did not hold: %v", what, err)
		}
		if time.Now().After(end) {
			return
		}
	}
}

// Events returns the events about the objects of one name in the test's namespace.
func (c *Test) Events(object string) []corev1.Event {
	c.t.Helper()
	options := metav1.ListOptions{FieldSelector: "involvedObject.name=" + object}
	return Must(c.Kube.CoreV1().Events(c.Namespace).List(c.Ctx, options))(c.t).Items
}

// Event waits for an event about an object whose reason or message contains text.
func (c *Test) Event(object, text string) corev1.Event {
	c.t.Helper()
	var found corev1.Event
	c.Eventually(fmt.Sprintf("an event on %s that says %q", object, text), func() error {
		var seen []string
		for _, found = range c.Events(object) {
			line := found.Reason + ": " + found.Message
			if strings.Contains(line, text) {
				return nil
			}
			seen = append(seen, line)
		}
		return fmt.Errorf("its events are %q", seen)
	})
	return found
}
