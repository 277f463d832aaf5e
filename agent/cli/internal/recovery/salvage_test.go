package recovery

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventorytest"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/fakes/apiserver"
)

func TestASalvageWhoseSourceHasGoneIsGivenUp(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c, err := client.New(apiserver.Start(t).Config())
	check(err)
	v, err := c.Volumes().Create(t.Context(), inventorytest.Healthy().Volumes[0], metav1.CreateOptions{})
	check(err)
	v, err = client.SetStatus(t.Context(), c.Volumes(), v,
		v1alpha1.VolumeStatus{Outcome: v1alpha1.Outcome{Phase: v1alpha1.Filling, Reason: v1alpha1.ReasonMissing}})
	check(err)
	ended := make(chan error, 1)
	go func() {
		_, err := (&recoverer{planner: planner{client: c}}).filled(t.Context(), v)
		ended <- err
	}()
	apiserver.Eventually(t, "the half-made copy is to be erased", func() bool {
		live, err := c.Volumes().Get(t.Context(), v.Name, metav1.GetOptions{})
		return err == nil && live.Spec.Order != nil
	})
	check(c.Volumes().Delete(t.Context(), v.Name, metav1.DeleteOptions{}))
	if err := <-ended; err == nil || !strings.Contains(err.Error(), "its source has gone") {
		t.Errorf("got %v", err)
	}
}
