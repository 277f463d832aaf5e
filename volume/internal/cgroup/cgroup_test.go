package cgroup

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"stowage.dev/stowage/volume/internal/podgroups"
)

func TestFindsAPod(t *testing.T) {
	for _, c := range []struct{ all, pod string }{
		{"kubepods", "pod12-ab"},
		{"kubepods", "burstable/pod12-ab"},
		{"own/root/kubepods", "besteffort/pod12-ab"},
		{"kubepods.slice", "kubepods-pod12_ab.slice"},
		{"kubepods.slice", "kubepods-besteffort.slice/kubepods-besteffort-pod12_ab.slice"},
		{"kubelet.slice/kubelet-kubepods.slice", "kubelet-kubepods-burstable.slice/kubelet-kubepods-burstable-pod12_ab.slice"},
	} {
		host := podgroups.New(t)
		host.Make("docker/a/node/kubepods/pod12-ab")
		want := host.Make(filepath.Join(c.all, c.pod))
		all, err := AllPods(host.Root)
		if err != nil || string(all) != host.Path(c.all) {
			t.Fatalf("all pods are in %q, %v; want %s", all, err, c.all)
		}
		if got, err := all.Pod("12-ab"); err != nil || string(got) != want {
			t.Errorf("the pod is in %q, %v; want %s", got, err, want)
		}
		for _, uid := range []string{"12", "", "12-ab/.."} {
			if got, err := all.Pod(uid); !errors.Is(err, ErrNoPod) {
				t.Errorf("pod %q is in %q, %v", uid, got, err)
			}
		}
	}
}

func TestPassesOverTheGroupOfAnEarlierDriver(t *testing.T) {
	host := podgroups.New(t)
	host.Make("kubepods")
	host.Start("kubepods.slice/kubepods-pod1.slice", exec.Command("sleep", "600"))
	if all, err := AllPods(host.Root); err != nil || string(all) != host.Path("kubepods.slice") {
		t.Errorf("all pods are in %q, %v", all, err)
	}
}

func TestHostsWithoutPodGroups(t *testing.T) {
	plain := t.TempDir()
	if err := os.MkdirAll(filepath.Join(plain, "sys/fs/cgroup/kubepods"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, root := range []string{plain, podgroups.New(t).Root} {
		if all, err := AllPods(root); !errors.Is(err, ErrUnavailable) {
			t.Errorf("all pods are in %q, %v", all, err)
		}
	}
}
