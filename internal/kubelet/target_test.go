package kubelet

import "testing"

func TestPodOf(t *testing.T) {
	for path, want := range map[string]string{
		"/var/lib/kubelet/pods/a-1/volumes/kubernetes.io~csi/pvc-1/mount":            "a-1",
		"/srv/pods/k0s/kubelet/pods/a-1/volumes/kubernetes.io~csi/pvc-1/mount":       "a-1",
		"/var/lib/kubelet/plugins/kubernetes.io/csi/volumeDevices/publish/pvc-1/a-1": "a-1",
		"/var/lib/kubelet/pods/a-1/volume-subpaths/pvc-1/main/0":                     "",
		"/mnt/data": "",
	} {
		if got := PodOf(path); got != want {
			t.Errorf("PodOf(%s) is %q, want %q", path, got, want)
		}
	}
}
