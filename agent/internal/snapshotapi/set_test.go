package snapshotapi

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/fakes/apiserver"
)

const namespace = "shop"

type stage struct {
	API
	*apiserver.Server

	t *testing.T
}

// start returns a cluster with the usual classes, and the claims data, wal and logs.
func start(t *testing.T) stage {
	t.Parallel()
	s := stage{Server: apiserver.Start(t), t: t}
	set, err := client.New(s.Config())
	s.check(err)
	s.API, err = New(set)
	s.check(err)
	usual := metav1.ObjectMeta{Name: usualClass}
	_, err = s.Classes().Create(t.Context(), &snapshotv1.VolumeSnapshotClass{ObjectMeta: usual, Driver: v1alpha1.Driver}, metav1.CreateOptions{})
	s.check(err)
	_, err = s.GroupClasses().Create(t.Context(), &groupv1.VolumeGroupSnapshotClass{ObjectMeta: usual, Driver: v1alpha1.Driver}, metav1.CreateOptions{})
	s.check(err)
	for _, name := range []string{"data", "wal", "logs"} {
		s.addClaim(name, nil)
	}
	return s
}

func (s stage) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s stage) addClaim(name string, labels map[string]string) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	_, err := s.set.Kube.CoreV1().PersistentVolumeClaims(namespace).Create(s.t.Context(), claim, metav1.CreateOptions{})
	s.check(err)
}

func (s stage) ask(name string, claims ...string) error {
	return s.Take(s.t.Context(), Request{Namespace: namespace, Name: name, Claims: claims, Labels: map[string]string{"name": name}})
}

func (s stage) group(name string) *groupv1.VolumeGroupSnapshot {
	group, err := s.Groups(namespace).Get(s.t.Context(), name, metav1.GetOptions{})
	s.check(err)
	return group
}

// selected returns the claims that the snapshot-controller would put in a group.
func (s stage) selected(name string) string {
	selector := metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: s.group(name).Spec.Source.Selector.MatchLabels})
	claims, err := s.set.Kube.CoreV1().PersistentVolumeClaims(namespace).List(s.t.Context(), metav1.ListOptions{LabelSelector: selector})
	s.check(err)
	var names []string
	for _, claim := range claims.Items {
		names = append(names, claim.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// finish plays the snapshot-controller, as does addMember.
func (s stage) finish(name string) *groupv1.VolumeGroupSnapshot {
	group := s.group(name)
	group.Status = &groupv1.VolumeGroupSnapshotStatus{ReadyToUse: new(true), CreationTime: new(metav1.Unix(7, 0))}
	_, err := s.Groups(namespace).UpdateStatus(s.t.Context(), group, metav1.UpdateOptions{})
	s.check(err)
	return group
}

// addMember makes a claim's VolumeSnapshot, which says that it is of shown.
func (s stage) addMember(group *groupv1.VolumeGroupSnapshot, claim, shown string) {
	name := "of-" + claim
	owner := metav1.OwnerReference{APIVersion: groupv1.SchemeGroupVersion.String(), Kind: "VolumeGroupSnapshot", Name: group.Name, UID: group.UID}
	_, err := s.Snapshots(namespace).Create(s.t.Context(), &snapshotv1.VolumeSnapshot{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), OwnerReferences: []metav1.OwnerReference{owner}},
		Spec:       snapshotv1.VolumeSnapshotSpec{Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &shown}},
		Status:     &snapshotv1.VolumeSnapshotStatus{ReadyToUse: new(true), BoundVolumeSnapshotContentName: &name},
	}, metav1.CreateOptions{})
	s.check(err)
	_, err = s.Contents().Create(s.t.Context(), &snapshotv1.VolumeSnapshotContent{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       snapshotv1.VolumeSnapshotContentSpec{Driver: v1alpha1.Driver, VolumeSnapshotRef: corev1.ObjectReference{UID: types.UID(name)}},
		Status:     &snapshotv1.VolumeSnapshotContentStatus{SnapshotHandle: new("snap-" + claim)},
	}, metav1.CreateOptions{})
	s.check(err)
	record := &v1alpha1.Snapshot{ObjectMeta: metav1.ObjectMeta{Name: "snap-" + claim}}
	record.Spec.Claim.Name = claim
	_, err = s.set.Snapshots().Create(s.t.Context(), record, metav1.CreateOptions{})
	s.check(err)
}

func TestAGroupSelectsExactlyItsClaims(t *testing.T) {
	s := start(t)
	s.check(errors.Join(s.ask("first", "wal", "data"), s.ask("overlapping", "data", "logs")))
	s.addClaim("copy", s.group("first").Spec.Source.Selector.MatchLabels)
	s.check(s.ask("second", "data", "wal", "data"))
	for name, want := range map[string]string{"first": "data wal", "second": "data wal", "overlapping": "data logs"} {
		if got := s.selected(name); got != want {
			t.Errorf("%s selects %q, want %q", name, got, want)
		}
	}
}

func TestAGroupIsReadyOnlyWithAllItsMembers(t *testing.T) {
	s := start(t)
	s.check(errors.Join(s.ask("both", "wal", "data"), s.ask("one", "logs")))
	group := s.finish("both")
	s.addMember(group, "wal", "wal")
	set, err := s.Get(t.Context(), namespace, "both")
	s.check(err)
	if _, err := s.Resolve(t.Context(), namespace, "both"); set.Ready || !strings.Contains(fmt.Sprint(err), "no snapshot of claim data") {
		t.Errorf("half a group is %+v, and its handles give %v", set, err)
	}

	s.addMember(group, "data", "data")
	sets, err := s.List(t.Context(), namespace, "name=both")
	s.check(err)
	if len(sets) != 1 || !sets[0].Ready || sets[0].Taken.Unix() != 7 || sets[0].Members[0].Snapshot != "of-data" {
		t.Fatalf("the list is %+v", sets)
	}
	if found, err := s.Resolve(t.Context(), namespace, "both"); len(found) != 2 || found[0].Name != "snap-data" || found[1].Name != "snap-wal" {
		t.Errorf("its Snapshots are %v, %v", found, err)
	}
	if all, err := s.List(t.Context(), "", ""); len(all) != 2 {
		t.Errorf("got %+v, %v; want the group and the single snapshot", all, err)
	}
	if _, err := s.Get(t.Context(), namespace, "of-wal"); !strings.Contains(fmt.Sprint(err), "member of the group snapshot both") {
		t.Errorf("a member on its own gives %v", err)
	}
}

func TestAMemberThatWasMadeDuringAMoveHasItsClaim(t *testing.T) {
	s := start(t)
	s.check(s.ask("both", "wal", "data"))
	group := s.finish("both")
	s.addMember(group, "data", "")
	s.addMember(group, "wal", "wal")
	set, err := s.Get(t.Context(), namespace, "both")
	s.check(err)
	if !set.Ready || !slices.Equal(set.Claims(), []string{"data", "wal"}) || set.Members[0].Snapshot != "of-data" {
		t.Errorf("the group is %+v", set)
	}
}

func TestDeleteSparesWhatItDidNotRead(t *testing.T) {
	s := start(t)
	s.check(s.ask("name", "data", "wal"))
	old, err := s.Get(t.Context(), namespace, "name")
	s.check(err)
	_, err = s.Groups(namespace).Update(t.Context(), s.group("name"), metav1.UpdateOptions{})
	s.check(err)
	s.check(errors.Join(s.Delete(t.Context(), *old), s.Delete(t.Context(), *old), s.ask("name", "data", "wal"), s.Delete(t.Context(), *old)))
	if s.group("name").UID == old.UID {
		t.Error("the old group is still there")
	}
}

func TestRefusals(t *testing.T) {
	s := start(t)
	s.check(s.ask("taken", "data"))
	if err := s.ask("taken", "data", "wal"); !apierrors.IsAlreadyExists(err) {
		t.Errorf("a name that the other kind has gives %v", err)
	}
	var many []string
	for i := range v1alpha1.MaxGroup + 1 {
		many = append(many, fmt.Sprint(i))
	}
	for want, r := range map[string]Request{
		"name is not valid":             {Name: "a/b", Claims: []string{"data"}},
		"has 0 claims":                  {Name: "a"},
		"from 1 to 32":                  {Name: "a", Claims: many},
		"label claim absent":            {Name: "a", Claims: []string{"absent", "data"}},
		`no VolumeSnapshotClass "ceph"`: {Name: "a", Claims: []string{"data"}, Class: "ceph"},
	} {
		r.Namespace = namespace
		if err := s.Take(t.Context(), r); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSingleSnapshotsNeedNoGroupCRDs(t *testing.T) {
	s := start(t)
	s.Fail(func(call apiserver.Call) error {
		if strings.HasPrefix(call.Resource, "volumegroup") {
			return apierrors.NewNotFound(groupv1.Resource(call.Resource), "")
		}
		return nil
	})
	s.check(s.ask("one", "data"))
	if err := s.ask("both", "data", "wal"); !errors.Is(err, ErrNoGroups) {
		t.Errorf("a group gives %v", err)
	}
	if sets, err := s.List(t.Context(), namespace, ""); len(sets) != 1 || sets[0].Class != usualClass {
		t.Errorf("the list is %+v, %v", sets, err)
	}
}
