package importing

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/cli/internal/inventorytest"
	"stowage.dev/stowage/agent/cli/internal/toolpod"
	"stowage.dev/stowage/agent/internal/class"
)

// scene is the healthy cluster, and a request to import its claim.
type scene struct {
	*inventory.Objects
	world   world
	request Request
	pv      *corev1.PersistentVolume
	claim   *corev1.PersistentVolumeClaim
}

func newScene(changes ...func(*scene)) *scene {
	o := inventorytest.Healthy()
	s := &scene{Objects: o, pv: o.PersistentVolumes[0], claim: o.Claims[0]}
	s.request = Request{Namespace: "shop", Claims: []string{"data"}, DefaultClass: "stowage"}
	s.pv.UID = "old"
	for name, parameters := range map[string]map[string]string{"stowage": nil, "shared": {"readWriteMany": "oneNode"}, "fast": {"backend": "auto"}} {
		o.Classes = append(o.Classes, &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: v1alpha1.Driver, Parameters: parameters})
	}
	for _, change := range changes {
		change(s)
	}
	return s
}

func (s *scene) decide() (*planner, error) {
	s.world.Inventory = inventory.New(*s.Objects)
	p := &planner{world: s.world, request: s.request}
	return p, p.decide()
}

func idle(s *scene) { s.Pods = nil }

// local makes the claim an idle one of local-path-provisioner's, on n2.
func local(s *scene) {
	s.pv.Spec.CSI, s.pv.Spec.HostPath = nil, &corev1.HostPathVolumeSource{Path: "/opt/data"}
	s.pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0] = corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
		{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{"n2"}},
	}}
	s.Volumes, s.Pods = nil, nil
}

// remote makes it an idle one of a driver that runs on both nodes.
func remote(s *scene) {
	s.pv.Spec.CSI.Driver, s.pv.Spec.NodeAffinity, s.Volumes, s.Pods = "other", nil, nil, nil
	s.claim.Spec.StorageClassName = new("other")
	for _, node := range s.Nodes {
		s.world.csiNodes = append(s.world.csiNodes, &storagev1.CSINode{
			ObjectMeta: node.ObjectMeta, Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: "other"}}},
		})
	}
}

func ours(s *scene) {
	idle(s)
	s.Nodes[0].Labels[v1alpha1.TopologyKey] = "n1"
}

func block(s *scene) {
	s.pv.Spec.VolumeMode, s.claim.Spec.VolumeMode = new(corev1.PersistentVolumeBlock), new(corev1.PersistentVolumeBlock)
}

func size(text string) func(*scene) {
	return func(s *scene) { s.request.Size = new(resource.MustParse(text)) }
}

func saved(s *scene) {
	successor := successorOf(s.claim, handleFor(s.pv))
	successor.Spec.StorageClassName = new("stowage")
	text, err := json.Marshal(successor)
	if err != nil {
		panic(err)
	}
	s.pv.Annotations[savedClaim] = string(text)
}

// begun adds a copy of 2Gi on n2, whose PersistentVolume is for a claim.
func begun(claim string) func(*scene) {
	return func(s *scene) {
		v := inventorytest.Healthy().Volumes[0]
		v.Name, v.Annotations[filling] = "pvc-old", "data"
		v.Spec.Location = v1alpha1.Location{Handle: v.Name, Node: "n2", Pool: v1alpha1.DefaultPool, PoolID: "id-n2"}
		v.Spec.Size, v.Spec.Claim = resource.MustParse("2Gi"), v1alpha1.ClaimReference{Namespace: "shop", Name: claim}
		s.Volumes, s.PersistentVolumes = append(s.Volumes, v), append(s.PersistentVolumes, class.PersistentVolume(v, ""))
	}
}

// moved makes the copy that begun has added the next one, on n1, as a move leaves it.
func moved(s *scene) {
	v := s.Volumes[len(s.Volumes)-1]
	v.Name, v.Spec.Epoch, v.Spec.Node, v.Spec.PoolID = "pvc-old.1", 1, "n1", "id-n1"
	delete(v.Annotations, filling)
}

// replaced binds the new claim to the copy that begun has added.
func replaced(s *scene) {
	s.claim.UID, s.claim.Spec.VolumeName = "new", "pvc-old"
	s.PersistentVolumes[len(s.PersistentVolumes)-1].Spec.ClaimRef.UID = "new"
}

// replicas asks for the StatefulSet db, whose two replicas each have the claims data and wal.
func replicas(s *scene) {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "db"}}
	s.Claims, s.PersistentVolumes = nil, nil
	for _, template := range []string{"data", "wal"} {
		set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: template}})
		for ordinal := range 2 {
			claim, pv, name := s.claim.DeepCopy(), s.pv.DeepCopy(), fmt.Sprintf("%s-db-%d", template, ordinal)
			claim.Name, claim.Spec.VolumeName, pv.Name, pv.UID, pv.Spec.ClaimRef.Name = name, name, name, types.UID(name), name
			s.Claims, s.PersistentVolumes = append(s.Claims, claim), append(s.PersistentVolumes, pv)
		}
	}
	s.world.statefulSets, s.request.Claims, s.request.StatefulSets = []*appsv1.StatefulSet{set}, nil, []string{"db"}
}

func taint(node int) func(*scene) {
	return func(s *scene) {
		s.Nodes[node].Spec.Taints = []corev1.Taint{{Key: "special", Effect: corev1.TaintEffectNoSchedule}}
	}
}

func TestDecide(t *testing.T) {
	type changes = []func(*scene)
	const retain, fenced, rest, anew, kept = "to Retain", "delete claim", "PersistentVolume pvc-old", "anew", "stowage discard pvc-1"
	whole := func(bulk string, notes ...string) []string {
		return append([]string{retain, bulk, fenced, rest, anew, kept}, notes...)
	}
	many := func(s *scene) { s.claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany} }
	shared := func(s *scene) { s.request.Class = "shared" }
	anywhere := func(s *scene) { s.pv.Spec.NodeAffinity = nil }
	onN1 := func(s *scene) { s.request.Node = "n1" }
	all := func(s *scene) { s.request.Claims, s.request.Selector = nil, labels.Everything() }
	gone := func(s *scene) { s.Claims = nil }
	for name, test := range map[string]struct {
		changes changes
		want    []string
	}{
		"ours":          {nil, []string{"Stowage's already."}},
		"ours, larger":  {changes{size("2Gi")}, []string{"stowage grow"}},
		"ours, in use":  {changes{size("500Mi")}, []string{"delete pod app"}},
		"ours, smaller": {changes{ours, size("500Mi")}, whole("on n1 into a new volume of 500Mi")},
		"ours, with a snapshot and a standby": {changes{ours, shared, func(s *scene) {
			s.Snapshots = []*v1alpha1.Snapshot{{Spec: v1alpha1.SnapshotSpec{Source: "pvc-1"}}}
			s.Standbys = []*v1alpha1.Standby{{ObjectMeta: s.claim.ObjectMeta}}
		}}, whole("through pod data-import-old", "cannot be rolled back", "standby of data is erased")},
		"ours, offline": {changes{ours, shared, func(s *scene) { s.Pools[0].Status.Online = false }}, []string{"cannot be read"}},

		"local":                 {changes{local}, whole("copy /opt/data on n2")},
		"local, tainted":        {changes{local, taint(1)}, append([]string{retain, "on n2", fenced, rest, anew}, "taint special", kept)},
		"local, anywhere":       {changes{local, anywhere}, []string{"which node"}},
		"local, node named":     {changes{local, anywhere, onN1}, whole("copy /opt/data on n1")},
		"local, wrong node":     {changes{local, onN1}, []string{"node n1 cannot mount it"}},
		"local, block":          {changes{local, block}, whole("through pod")},
		"claim is gone":         {changes{local, saved, gone}, []string{retain, "on n2", rest, anew, kept}},
		"claim is gone, by all": {changes{local, saved, gone, all}, []string{retain, "on n2", rest, anew, kept}},
		"name is taken":         {changes{local, saved, func(s *scene) { s.claim.UID = "2" }}, []string{"something else has made a claim"}},
		"wrong UID":             {changes{local, func(s *scene) { s.claim.UID = "2" }}, []string{"another UID"}},
		"node gone":             {changes{local, func(s *scene) { s.Nodes = s.Nodes[:1] }}, []string{"matches 0 nodes"}},
		"agent down":            {changes{local, func(s *scene) { s.Agents = nil }}, []string{"agent on n2 is down"}},

		"remote":             {changes{remote}, whole("volume pvc-1 of other on n1")},
		"most room":          {changes{remote, func(s *scene) { s.Pools[0].Status.Available = resource.MustParse("2Gi") }}, whole("on n2")},
		"one node tainted":   {changes{remote, taint(0)}, whole("on n2")},
		"all nodes tainted":  {changes{remote, taint(0), taint(1)}, []string{"taint special"}},
		"driver on one node": {changes{remote, func(s *scene) { s.world.csiNodes = s.world.csiNodes[1:] }}, whole("on n2")},
		"driver gone":        {changes{remote, func(s *scene) { s.world.csiNodes = nil }}, []string{"runs driver other"}},
		"no room":            {changes{remote, size("10Gi")}, []string{"too little for the 10Gi"}},
		"many":               {changes{remote, many}, []string{"readWriteMany: oneNode"}},
		"many, on one node":  {changes{remote, many, shared}, whole("on n1")},
		"block, smaller":     {changes{remote, block, size("500Mi")}, []string{"never shrinks"}},
		"block, over its request": {changes{remote, block, func(s *scene) { s.pv.Spec.Capacity["storage"] = resource.MustParse("3Gi") }},
			whole("volume of 3Gi")},
		"another class":   {changes{remote, all, func(s *scene) { s.request.FromClass = "nfs" }}, []string{"No claim with a volume matches"}},
		"unbound, by all": {changes{remote, all, func(s *scene) { s.claim.Spec.VolumeName = "" }}, []string{"has no volume", "No claim"}},

		"begun": {changes{remote, begun("data-import-old-to"), func(s *scene) {
			pod := inventorytest.Healthy().Pods[0]
			pod.Name, pod.Labels = "data-import-old", map[string]string{toolpod.Label: tool}
			s.Pods = []*corev1.Pod{pod}
		}}, whole("on n2 into a new volume of 2Gi")},
		"original is borrowed": {changes{remote, saved, begun("data-import-old-to"), func(s *scene) {
			s.claim.DeletionTimestamp, s.pv.Spec.ClaimRef.Name, s.pv.Spec.ClaimRef.UID = new(metav1.Now()), "data-import-old-from", "2"
		}}, whole("on n2")},
		"finished, at another size": {changes{remote, saved, begun("data"), size("3Gi")}, []string{"its copy is finished"}},
		"imported before":           {changes{remote, begun("data")}, []string{"imported before"}},

		"unfinished, and moved":         {changes{local, block, begun("data-import-old-to"), moved}, whole("on n2")},
		"unfinished, fenced, and moved": {changes{local, block, saved, begun("data-import-old-to"), moved}, whole("on n2")},
		"replaced, and moved":           {changes{local, saved, begun("data"), replaced, moved}, []string{"end the import", kept}},
		"replaced, and moving": {changes{local, saved, begun("data"), replaced, func(s *scene) {
			s.Volumes[0].Labels = map[string]string{v1alpha1.MoveLabel: "move"}
		}}, []string{"being moved"}},

		"no such set": {changes{remote, func(s *scene) { s.request.StatefulSets = []string{"db"} }}, []string{"no StatefulSet db"}},
		"one replica runs": {changes{remote, replicas, func(s *scene) {
			s.world.statefulSets[0].Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenScaled: "Delete"}
			s.Pods = inventorytest.Healthy().Pods
			s.Pods[0].Spec.Volumes[0].PersistentVolumeClaim.ClaimName = "wal-db-1"
		}}, []string{"shop/wal-db-1: it is in use, and scaling down StatefulSet db would delete it"}},
		"room for some replicas": {changes{remote, replicas, size("4Gi"), onN1}, []string{"data-db-1 has nowhere to go"}},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := newScene(test.changes...).decide()
			lines := inventorytest.Lines(&p.Plan, err)
			same := len(lines) == len(test.want)
			for i := 0; same && i < len(lines); i++ {
				same = strings.Contains(lines[i], test.want[i])
			}
			if !same {
				t.Errorf("got:\n  %s\nwant:\n  %s", strings.Join(lines, "\n  "), strings.Join(test.want, "\n  "))
			}
		})
	}
}

func TestClaimsOfOnePodStayTogether(t *testing.T) {
	roomy := func(s *scene) { s.Pools[0].Status.Available = resource.MustParse("100Gi") }
	for name, test := range map[string]struct {
		change func(*scene)
		want   string
	}{
		"replicas are spread": {roomy, "n1 n2 n1 n2"},
		"a node selector holds": {func(s *scene) {
			s.world.statefulSets[0].Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "n2"}
		}, "n2 n2 n2 n2"},
		"a Deployment ties claims": {func(s *scene) {
			d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}}
			for _, claim := range s.Claims {
				d.Spec.Template.Spec.Volumes = append(d.Spec.Template.Spec.Volumes, corev1.Volume{
					VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}},
				})
			}
			s.world.statefulSets, s.world.deployments = nil, []*appsv1.Deployment{d}
			s.request.StatefulSets, s.request.Selector = nil, labels.Everything()
		}, "n1 n1 n1 n1"},
	} {
		p, err := newScene(remote, replicas, test.change).decide()
		var nodes []string
		for i := 0; err == nil && i < len(p.imports); i++ {
			nodes = append(nodes, p.imports[i].volume.Spec.Node)
		}
		if got := strings.Join(nodes, " "); got != test.want {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, test.want)
		}
	}
}

func TestThePoolChoosesTheBackendOfAnAutoClass(t *testing.T) {
	p, err := newScene(remote, func(s *scene) { s.request.Class = "fast" }).decide()
	if err != nil {
		t.Fatal(err)
	}
	if got := p.imports[0].volume.Spec.Backend; got != "image" {
		t.Errorf("the backend is %q", got)
	}
}

func TestVerdict(t *testing.T) {
	p, err := newScene(remote).decide()
	if err != nil {
		t.Fatal(err)
	}
	for message, want := range map[string]string{
		`{"done":true}`:                       "<nil>",
		``:                                    "no result",
		`{}`:                                  "no result",
		`Error: unknown command`:              "no older than this command",
		`{"error":"full","cause":"NoSpace"}`:  "larger --size",
		`{"error":"denied","cause":"Denied"}`: "--read-as",
	} {
		err := podCopier{p.imports[0]}.verdict(&corev1.ContainerStateTerminated{Message: message})
		if _, useless := errors.AsType[hopeless](err); !strings.Contains(fmt.Sprint(err), want) || useless != (want == "larger --size") {
			t.Errorf("after %q: got %v, want %q", message, err, want)
		}
	}
}
