//go:build e2e

package standby_test

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/deploy/test/internal/e2e"
)

const mib = 1 << 20

func TestAStandbyFollowsGrowthAndSwapsRolesInAMove(t *testing.T) {
	t.Parallel()
	for name, parameters := range map[string]map[string]string{
		"image":     {"standby": "10s"},
		"subvolume": {"standby": "10s", "backend": "subvolume", "pool": "btrfs"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.App(s.Class(parameters))
			s.Grow("app-0", "data", "96Mi")
			s.Exec("app-0", "dd if=/dev/urandom of=/data/large bs=1M count=48 conv=fsync")
			s.current("data", "")
			s.Write("app-0", "later")
			node := s.current("data", "").Node
			if sent := s.round("data").SentBytes; sent > 4*mib {
				t.Errorf("a round sent %d bytes for a change of 2 MiB", sent)
			}
			s.Refuses("stowage move", "failover", "data", "--yes")

			want := s.Write("app-0", "last")
			s.Do("move", "data", "--evict")
			s.Finds("app-0", node, want)
			s.has("data", node+" Active", "node1 Standby")
			s.await("data", "be whole on node1", func(status v1alpha1.StandbyStatus) bool { return status.Node == "node1" && status.Instant != nil })
			if sent := s.round("data").SentBytes; sent > 8*mib {
				t.Errorf("the old copy took %d bytes to become the standby", sent)
			}
			s.clean()
		})
	}
}

func TestAStandbyFollowsARollbackAndIsMadeAgainWhenItsNodeIsForgotten(t *testing.T) {
	s := newScene(t)
	want := s.App("stowage")
	s.Do("snapshot", "data", "--name", "before")
	s.Write("app-0", "later")
	s.Do("standby", "data", "--on", "node3", "--every", "10s")
	s.Do("rollback", "data", "--to", "before", "--evict", "--yes")
	s.Finds("app-0", "node1", want)
	s.current("data", "node3")
	s.change("data", `{"node":null}`)

	t.Log("The pod goes on while its standby's node is dead.")
	s.NoError(s.Sandbox.PowerOff(s.Ctx, "node3"))
	s.Kubectl("delete", "node", "node3")
	want = s.Write("app-0", "meanwhile")
	s.Do("forget", "node3", "--yes")
	s.current("data", "node2")
	s.NoError(s.Sandbox.PowerOn(s.Ctx, "node3"))
	s.Ready()

	t.Log("A destroyed image on a node that is well can be failed over from, and the stale standby is passed over.")
	s.OnHost("node1", "truncate -s 0 /var/lib/stowage/copies/"+s.VolumeOf("data").Name+"/data")
	s.says("data", "is not copied")
	s.statusSays("stowage failover")
	s.Do("failover", "data", "--yes")
	s.Finds("app-0", "node2", want)
	s.await("data", "be made anew", func(status v1alpha1.StandbyStatus) bool { return status.Node == "node3" && status.Instant != nil })
	s.Kubectl("delete", "volumesnapshots", "--all")
	s.clean()
}

func TestAnIdleVolumeCausesNoWrites(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.ClaimOnNode1("data", "stowage", "16Mi", e2e.Block)
	s.Run("app", "data", e2e.AsDevice)
	s.Exec("app", "dd if=/dev/urandom of=/dev/data bs=1M count=2 conv=fsync")
	s.Do("standby", "data", "--on", "node3", "--every", "10s")
	s.await("data", "be idle", func(status v1alpha1.StandbyStatus) bool { return status.Phase == v1alpha1.StandbyIdle })
	versions := func() string {
		all := e2e.Must(s.Standbys.Get(s.Ctx, "data", metav1.GetOptions{}))(t).ResourceVersion
		for _, v := range s.copies("data") {
			all += " " + v.ResourceVersion
		}
		return all
	}
	before := versions()
	s.Consistently(25*time.Second, "no object to be written", func() error {
		if now := versions(); now != before {
			return fmt.Errorf("the versions were %s, and are %s", before, now)
		}
		return nil
	})
	s.Says(s.Metrics(s.Agent("node3")), fmt.Sprintf(`stowage_standby_age_seconds{claim="data",claim_namespace=%q}`, s.Namespace), "stowage_standby_interval_seconds{")
	s.Says(s.Do("claim", "list"), "STANDBY", "node3")

	s.Do("standby", "data", "--remove", "--yes")
	s.has("data", "node1 Active")
}

func TestAClaimWorksWithNoPlaceForItsStandby(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.App(s.Class(map[string]string{"standby": "10s", "pool": "lonely"}))
	if status := s.says("data", "no other node has a pool"); status.Phase != v1alpha1.StandbyUnprotected {
		t.Errorf("it is %s", status.Phase)
	}
	s.statusSays("no other node has a pool")

	s.ClaimOnNode1("files", "stowage-directory", "16Mi")
	s.Bound("files")
	s.Refuses("no instant to copy", "standby", "files")
}

func TestAStandbyGoesWhereItsPodCouldRunAndLeavesADrainedNode(t *testing.T) {
	s := newScene(t)
	s.Kubectl("label", "node", "node1", "node2", "topology.kubernetes.io/zone=a")
	s.Kubectl("label", "node", "node3", "topology.kubernetes.io/zone=b")
	t.Cleanup(func() {
		s.Kubectl("label", "node", "--all", "topology.kubernetes.io/zone-")
		s.Stowage("undrain", "node3")
	})
	s.App(s.Class(map[string]string{"standby": "10s"}))
	s.has("data", "node1 Active", "node3 Standby")
	s.Stowage("drain", "node3", "--yes")
	s.has("data", "node1 Active", "node2 Standby")
	s.Stowage("undrain", "node3")

	s.ClaimOnNode1("pinned", "stowage", "16Mi")
	s.Run("pinned", "pinned", e2e.OnNode("node1"))
	s.Apply(`{apiVersion: stowage.dev/v1alpha1, kind: Standby, metadata: {name: pinned}, spec: {claimName: pinned}}`)
	s.says("pinned", "cannot run there")
	s.clean()
}

// The move waits for the node to reopen, and the standby there for the move.
func TestADrainDoesNotWaitForAStandbyWhoseClaimIsMovingIn(t *testing.T) {
	s := newScene(t)
	t.Cleanup(func() { s.Stowage("undrain", "node3") })
	sum := s.App("stowage")
	s.Do("standby", "data", "--on", "node3", "--every", "10s")
	s.change("data", `{"node": null}`)
	s.Do("move", "data", "--to=node3", "--wait=false")
	s.Kubectl("wait", "move", "data", "--for=jsonpath={.status.phase}=Waiting", "--timeout=2m")

	s.Refuses("cancel that, or undrain to let it finish", "drain", "node3", "--yes")
	s.Stowage("undrain", "node3")
	s.Do("move", "data", "--evict")
	s.Finds("app-0", "node3", sum)
	s.clean()
}
