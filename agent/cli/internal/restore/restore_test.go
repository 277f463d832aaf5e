package restore

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/backups"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	it "stowage.dev/stowage/agent/cli/internal/inventorytest"
	"stowage.dev/stowage/agent/cli/internal/plan"
	"stowage.dev/stowage/agent/cli/internal/takeover"
	"stowage.dev/stowage/agent/internal/placement"
)

type objects = inventory.Objects

var shop = backups.Scope{Namespace: "shop"}

func planOf(options Options) func(*inventory.Inventory) []string {
	return func(in *inventory.Inventory) []string {
		in.Classes = append(in.Classes, &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "stowage"}, Provisioner: v1alpha1.Driver})
		f := facts{in: in, namespaces: map[string]bool{"shop": true}, classesKnown: true, now: it.Now, cluster: placement.New(placement.Objects{
			Nodes: in.Nodes, Pods: in.Pods, Claims: in.Claims, PersistentVolumes: in.PersistentVolumes, Volumes: in.Volumes, Pools: in.Pools,
		})}
		return it.Lines(decide(nil, f, options, nil))
	}
}

func nightly(o *objects) { it.Backup(o, "nightly", 3, nil, "data") }

func lost(o *objects) { nightly(o); o.Claims = nil }

func fromNightly(o *objects) {
	nightly(o)
	o.Claims[0].CreationTimestamp = metav1.NewTime(it.Now)
	o.Claims[0].Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: new(v1alpha1.Driver), Kind: v1alpha1.KindBackup, Name: "nightly"}
}

func TestANamedBackup(t *testing.T) {
	const create = "create claim shop/data (1Gi, class stowage) from backup shop/nightly, which is 3h old (2026-05-01T09:00:00Z)"
	const occupied = "error: claim shop/data exists, and does not have the data of backup nightly; a StatefulSet may have made it empty. Add --in-place"
	it.Run(t, planOf(Options{Scope: shop, Backup: "nightly"}), []it.Case{
		{Name: "lost claim", Change: lost, Want: []string{create}},
		{Name: "tenant", Change: func(o *objects) { lost(o); o.BackupContents, o.BackupTargets = nil, nil }, Want: []string{create}},
		{Name: "only a content", Change: func(o *objects) { lost(o); o.Backups = nil }, Want: []string{"create Backup shop/nightly", create}},
		{Name: "unknown", Change: func(*objects) {}, Want: []string{"error: namespace shop has no backup nightly"}},
		{Name: "damaged", Change: func(o *objects) { it.Backup(o, "nightly", 3, it.Damaged, "data") }, Want: []string{"it is Damaged (pack 3f is missing)"}},
		{Name: "claim with other data", Change: nightly, Want: []string{occupied}},
		{Name: "second run", Change: fromNightly, Want: []string{"was restored from backup nightly already"}},
		{Name: "second run, unbound", Change: func(o *objects) { fromNightly(o); o.Claims[0].Spec.VolumeName = "" }, Want: []string{"is not filled yet"}},
		{Name: "bound to a spare volume", Change: func(o *objects) { fromNightly(o); o.Claims[0].Spec.VolumeName = "spare" }, Want: []string{"error: claim shop/data was bound to"}},
		{
			Name: "filled by an earlier Backup of that name", Want: []string{occupied},
			Change: func(o *objects) { fromNightly(o); o.Claims[0].CreationTimestamp.Time = it.Now.Add(-24 * time.Hour) },
		},
		{
			Name: "restored in place from another since", Want: []string{occupied},
			Change: func(o *objects) {
				fromNightly(o)
				o.Claims[0].Annotations[restoredAnnotation] = "offsite.id-weekly/data"
			},
		},
		{
			Name: "unbound claim", Want: []string{"delete claim shop/data, which is unbound and has no data, and create it again (2Gi"},
			Change: func(o *objects) {
				nightly(o)
				o.Claims[0].Spec.VolumeName, o.Claims[0].Spec.Resources.Requests[corev1.ResourceStorage] = "", resource.MustParse("2Gi")
			},
		},
		{Name: "missing class", Change: func(o *objects) { lost(o); o.BackupContents[0].Spec.Members[0].StorageClass = "fast" }, Want: []string{`"fast" does not exist`}},
		{Name: "other backend", Change: func(o *objects) { lost(o); o.BackupContents[0].Spec.Members[0].Backend = "directory" }, Want: []string{"the same backend"}},
		{Name: "closed target", Change: func(o *objects) { lost(o); o.BackupTargets[0].Spec.AllowedNamespaces = []string{"a"} }, Want: []string{"allowedNamespaces"}},
	})
	group := func(o *objects) { it.Backup(o, "nightly", 3, nil, "data", "wal") }
	it.Run(t, planOf(Options{Scope: shop, Backup: "nightly", ToNamespace: "staging"}), []it.Case{{Name: "staging", Change: group, Want: []string{
		"create namespace staging", "let namespace staging read backup shop/nightly", "create Backup staging/nightly", "claim staging/data", "claim staging/wal",
	}}})
	it.Run(t, planOf(Options{Scope: shop, Backup: "nightly", As: "copy"}), []it.Case{{Name: "a group as one claim", Change: group, Want: []string{"choose it with --claim"}}})
	it.Run(t, planOf(Options{Scope: shop, Claim: "wal", As: "copy", Size: resource.MustParse("3Gi")}), []it.Case{
		{Name: "one member", Change: group, Want: []string{"create claim shop/copy (3Gi, class stowage) from claim wal in backup shop/nightly"}},
	})
	it.Run(t, planOf(Options{Scope: shop, Backup: "nightly", Size: resource.MustParse("1Mi")}), []it.Case{{Name: "smaller", Change: lost, Want: []string{"less than the 1Gi"}}})
}

func TestTheNewestBackups(t *testing.T) {
	from := func(claim, backup string) string { return claim + " (1Gi, class stowage) from backup shop/" + backup }
	twoClusters := func(o *objects) { lost(o); it.Backup(o, "old", 9, it.Foreign, "data") }
	earlier := func(o *objects) {
		it.Backup(o, "old", 9, func(c *v1alpha1.BackupContent) { c.Spec.Members[0].Claim.UID = "0" }, "data")
	}
	it.Run(t, planOf(Options{}), []it.Case{
		{Name: "started afresh", Change: func(o *objects) { nightly(o); earlier(o) }, Want: []string{"did not start with that data, so name the backup"}},
		{Name: "started afresh, and lost", Change: func(o *objects) { lost(o); earlier(o) }, Want: []string{from("data", "nightly"), "that was made anew"}},
		{Name: "started from a backup", Change: func(o *objects) { fromNightly(o); earlier(o) }, Want: []string{"already"}},
		{Name: "none", Change: func(*objects) {}, Want: []string{"no good backup"}},
		{Name: "newest", Change: func(o *objects) { lost(o); it.Backup(o, "old", 9, nil, "data") }, Want: []string{from("data", "nightly")}},
		{
			Name: "damaged ones", Change: func(o *objects) { lost(o); it.Backup(o, "bad", 1, it.Damaged, "data", "wal") },
			Want: []string{from("data", "nightly"), "bad, is passed over: it is Damaged", "shop/wal is NOT restored"},
		},
		{
			Name: "a group stays whole", Change: func(o *objects) { lost(o); it.Backup(o, "both", 9, nil, "data", "wal") },
			Want: []string{from("data", "both"), from("wal", "both"), "has a newer backup, nightly"},
		},
		{
			Name: "a newer group stays whole",
			Change: func(o *objects) {
				o.Claims = nil
				it.Backup(o, "new", 1, nil, "data", "log")
				it.Backup(o, "old", 9, nil, "data", "wal")
			},
			Want: []string{from("data", "new"), from("log", "new"), from("wal", "old"), "Only wal comes from backup shop/old"},
		},
		{Name: "two clusters", Change: twoClusters, Want: []string{"2 clusters have backups of claim shop/data; choose one with --cluster"}},
		{Name: "two clusters, as a tenant", Change: func(o *objects) { twoClusters(o); o.BackupContents = nil }, Want: []string{"there (newest"}},
		{
			Name: "lost namespace", Want: []string{"create namespace blog", "create Backup blog/b", "create claim blog/www"},
			Change: func(o *objects) {
				it.Backup(o, "b", 1, func(c *v1alpha1.BackupContent) { c.Spec.Namespace = "blog" }, "www")
				o.Backups = nil
			},
		},
	})
	it.Run(t, planOf(Options{Cluster: "there"}), []it.Case{{Name: "--cluster", Change: twoClusters, Want: []string{"backup shop/old of cluster there"}}})
	it.Run(t, planOf(Options{Scope: shop, Claim: "data", Before: it.Now.Add(-4 * time.Hour)}), []it.Case{
		{Name: "--before", Change: func(o *objects) { lost(o); it.Backup(o, "old", 9, nil, "data", "wal") }, Want: []string{from("data", "old"), from("wal", "old")}},
	})
}

func TestInPlace(t *testing.T) {
	const here, there, then, bare = "(1Gi) in pool default on n1 from backup shop/nightly", "on n2 from backup", "hold back new pods", "Nothing will bring back pod app"
	options := Options{Scope: shop, Backup: "nightly", InPlace: true}
	with := func(change func(*objects)) func(*objects) { return func(o *objects) { nightly(o); change(o) } }
	member := func(edit func(*v1alpha1.BackupMember)) func(*objects) {
		return with(func(o *objects) { edit(&o.BackupContents[0].Spec.Members[0]) })
	}
	it.Run(t, planOf(options), []it.Case{
		{Name: "healthy", Change: nightly, Want: []string{here, then, "stays on n1 as pvc-1", bare}},
		{Name: "dead disk", Change: with(func(o *objects) { o.Pools[0].Status.Online = false }), Want: []string{there, then, "cannot be read", bare}},
		{Name: "node gone", Change: with(func(o *objects) { o.Nodes, o.Pools, o.Volumes = o.Nodes[1:], o.Pools[1:], nil }), Want: []string{there, then, bare}},
		{Name: "no room", Change: with(func(o *objects) { o.Pools[0].Status.Available.Set(1) }), Want: []string{there, then, "stays on n1", bare}},
		{Name: "old agents", Change: with(func(o *objects) { o.Pools[0].Status.Features, o.Pools[1].Status.Features = nil, nil }), Want: []string{"lacks the feature"}},
		{
			Name: "pod cannot follow", Want: []string{"n2: pod app cannot run there"},
			Change: with(func(o *objects) {
				o.Pools[0].Status.Online, o.Pods[0].Spec.NodeSelector = false, map[string]string{corev1.LabelHostname: "n1"}
			}),
		},
		{Name: "larger backup", Change: member(func(m *v1alpha1.BackupMember) { m.Size = resource.MustParse("2Gi") }), Want: []string{"(2Gi)", then, "stays", bare}},
		{Name: "other mode", Change: member(func(m *v1alpha1.BackupMember) { m.VolumeMode = corev1.PersistentVolumeBlock }), Want: []string{"volumeMode"}},
		{Name: "other backend", Change: member(func(m *v1alpha1.BackupMember) { m.Backend = "directory" }), Want: []string{"does not suit"}},
		{Name: "moving", Change: with(func(o *objects) { o.Volumes[0].Labels = map[string]string{v1alpha1.MoveLabel: "m"} }), Want: []string{"it is being moved"}},
		{
			Name: "moving from a dead disk", Want: []string{"run `stowage forget`, and then restore it without --in-place"},
			Change: with(func(o *objects) {
				o.Volumes[0].Labels, o.Pools[0].Status.Online = map[string]string{v1alpha1.MoveLabel: "m"}, false
			}),
		},
		{Name: "forgotten", Change: lost, Want: []string{"create claim shop/data"}},
		{Name: "second run", Change: with(func(o *objects) { it.Restoring(o) }), Want: []string{then, "That goes on, on n2"}},
		{
			Name: "new node died", Change: with(func(o *objects) { it.Restoring(o); o.Nodes = o.Nodes[:1] }),
			Want: []string{here, then, "on n2, is given up", "stays on n1", bare},
		},
		{Name: "once more", Change: with(it.Restored), Want: []string{there, then, "stays on n2 as pvc-1.1", bare}},
		{
			Name: "another namespace's content", Want: []string{"cannot be read"},
			Change: with(func(o *objects) { o.BackupContents[0].Spec.Namespace = "bank" }),
		},
	})
	options.TakeOver = takeover.Options{Node: "n2", Evict: true}
	it.Run(t, planOf(options), []it.Case{{Name: "--node", Change: nightly, Want: []string{there, "evict the running ones", "stays", bare}}})
	it.Run(t, planOf(Options{Scope: shop, Backup: "nightly", InPlace: true, Cancel: true}), []it.Case{
		{Name: "cancel", Change: func(o *objects) { it.Restoring(o) }, Want: []string{"let pods have the present data of shop/data again"}},
		{Name: "cancel nothing", Change: it.Restored, Want: []string{"no such restore"}},
		{Name: "cancel too late", Change: func(o *objects) { it.Restoring(o); o.Volumes[0].Spec.Role = v1alpha1.Diverged }, Want: []string{"too late"}},
	})
}

func TestWhatCountsAsRestored(t *testing.T) {
	onNode := func(f *filling) { f.claim.Annotations[storagehelpers.AnnSelectedNode] = "n1" }
	bound := func(name string) func(*filling) {
		return func(f *filling) {
			f.claim.Spec.VolumeName, f.claim.Status.Phase = name, corev1.ClaimBound
			f.claim.Annotations[storagehelpers.AnnBindCompleted] = "yes"
		}
	}
	for name, test := range map[string]struct {
		change func(*filling)
		// Each is what is printed or returned: at first, and after a long wait.
		first, later string
	}{
		"bound":             {bound("pvc-1"), "Restored", "ended"},
		"the binder lags":   {func(f *filling) { bound("pvc-1")(f); clear(f.claim.Annotations) }, "to be filled", "to be filled"},
		"bound to another":  {bound("spare"), "does not have the backup's data", ""},
		"replaced":          {func(f *filling) { bound("pvc-1")(f); f.claim.Spec.DataSourceRef = nil }, "--in-place", ""},
		"deleted":           {func(f *filling) { f.claim = nil }, "was deleted", ""},
		"no pod":            {func(*filling) {}, "to be filled", "NOT FILLED YET"},
		"being filled":      {onNode, "Filling on node n1", "to be filled"},
		"lasting complaint": {func(f *filling) { onNode(f); f.warning = "no room" }, "no room", "still tried: no room"},
		"damaged": {func(f *filling) {
			f.volume = &v1alpha1.Volume{}
			f.volume.Status.Outcome = v1alpha1.Outcome{Phase: v1alpha1.Refused, Reason: v1alpha1.ReasonDamaged, Message: "chunk 7"}
		}, "cannot be filled: chunk 7", ""},
	} {
		o, now := it.Healthy(), it.Now
		fromNightly(o)
		f := filling{claim: o.Claims[0]}
		f.claim.Spec.VolumeName, f.claim.Status.Phase, f.claim.Annotations = "", corev1.ClaimPending, map[string]string{}
		test.change(&f)
		var out strings.Builder
		r := &restorer{facts: facts{in: inventory.New(*o)}, news: plan.NewNews(&out)}
		r.news.Now = func() time.Time { return now }
		for _, want := range []string{test.first, test.later} {
			pending, err := r.judge(item{from: backups.Of(r.in)[0], to: inventory.ClaimKey(o.Claims[0])}, f)
			if err != nil {
				pending = err.Error()
			} else if pending == "" {
				pending = "ended"
			}
			if out.WriteString(pending); !strings.Contains(out.String(), want) {
				t.Errorf("%s: got %q, want %q", name, &out, want)
			}
			out.Reset()
			now = now.Add(time.Hour)
		}
	}
}
