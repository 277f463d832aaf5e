package standby

import (
	"testing"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/lineage"
	"stowage.dev/stowage/agent/internal/rebind"
)

// until lets everyone take turns, and stops before the controller's if a condition holds. Nil never does.
func (w *world) until(reached func() bool) {
	for range 30 {
		for _, node := range nodes {
			w.notice(node)
			w.agent(node, 1)
		}
		if w.kubernetes(); reached != nil && reached() {
			return
		}
		w.control(w.etcd, -1)
	}
	w.must(reached == nil, "the history does not get where it should")
}

func (w *world) promotedOnDisk() bool { return w.machines["b"].find("wal", 2) != nil }

func (w *world) boundTo(node string) bool { return rebind.Of(w.pvs["data"]).Node == node }

// These start with standbys on b, and node a away. A random history hardly gets to them.
func TestRareHistories(t *testing.T) {
	t.Parallel()
	for name, keeps := range map[string]func(*world) bool{
		"an order for another epoch does nothing": func(w *world) bool {
			w.wishes["data"] = v1alpha1.StandbySpec{FailOverFrom: new(int64(7))}
			w.until(nil)
			return w.boundTo("a") && w.wishes["data"].FailOverFrom == nil
		},
		"a standby that has lost its data is not promoted": func(w *world) bool {
			w.machines["b"].disk = nil
			w.orderFailover(claims)
			w.until(nil)
			return w.did["create Active"] == 0
		},
		"no claim is bound to a promoted copy that is lost": func(w *world) bool {
			w.orderFailover(claims)
			w.until(w.promotedOnDisk)
			w.machines["b"].disk = nil
			w.until(nil)
			return w.boundTo("a")
		},
		"half a failover takes no standby of another instant": func(w *world) bool {
			w.orderFailover(claims)
			w.until(func() bool { return w.volumes["wal.1"].Spec.Source == nil })
			w.control(w.etcd, 1)
			w.machines["b"].find("wal", 1).round.Round = "later"
			w.until(nil)
			return w.did["create Active"] == 1 && w.boundTo("a")
		},
		"a failover that etcd has forgotten still ends the old pod": func(w *world) bool {
			before := w.clone()
			w.orderFailover(claims)
			w.until(nil)
			w.etcd, w.restored = before, true
			w.until(nil)
			return lineage.IsSetAside(w.volumes["data"]) && w.pod.node != "a"
		},
		"half a failover ends though its old copy is forgotten and the other claim recovered": func(w *world) bool {
			w.orderFailover(claims)
			w.until(func() bool { return w.volumes["wal.1"].Spec.Source == nil })
			w.control(w.etcd, 1)
			before := w.clone()
			w.until(nil)
			w.etcd, w.restored = before, true
			delete(w.volumes, "data")
			w.agent("b", 1)
			w.recover()
			w.until(nil)
			return w.boundTo("b") && w.pod.node == "b"
		},
		"a failover from the past does not bar recovery": func(w *world) bool {
			w.orderFailover(claims)
			w.until(func() bool { return w.volumes["wal.2"] != nil })
			before := w.clone()
			w.until(nil)
			w.machines["b"].away = true
			w.notice("b")
			w.orderFailover(claims)
			w.until(nil)
			w.etcd, w.restored, w.machines["b"].disk = before, true, nil
			w.heal()
			return w.boundTo("c")
		},
	} {
		w := newWorld(0, map[string]int{})
		w.until(nil)
		w.machines["a"].away = true
		w.notice("a")
		if !keeps(w) || w.wrong != "" {
			t.Errorf("%s: not so; %s\n%s", name, w.wrong, w)
		}
	}
}
