//go:build e2e

package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/deploy/test/internal/run"
)

// What can be left over.
var (
	errObject      = errors.New("an object is left")
	errReservation = errors.New("a reservation is left")
	errFile        = errors.New("a file is left")
	errMount       = errors.New("a mount is left")
	errLoop        = errors.New("a loop device is left")
)

// awaitClean has the tenants delete all that they have, also what the operator brings back meanwhile.
func (c *campaign) awaitClean(ctx context.Context, tenants ...*tenant) error {
	return run.Until(ctx, patience, "nothing to be left", func() error {
		var found []error
		for _, t := range tenants {
			found = append(found, t.dropMoves(ctx), t.sweep(ctx, nil), t.releaseMembers(ctx))
		}
		err := errors.Join(append(found, c.leftovers())...)
		if err != nil {
			sleep(ctx, retryPause)
		}
		return err
	})
}

// leftovers wants the whole cluster to be as it was before its first claim. It does
// not go by handles, so it also finds what belongs to no volume that was ever seen.
func (c *campaign) leftovers() error {
	found := []error{c.objectsLeft(), c.backupsUnderWay(), c.reservationsLeft()}
	for _, node := range nodes {
		found = append(found, c.filesLeft(node), c.mountsLeft(node), c.loopsLeft(node))
	}
	return errors.Join(found...)
}

func (c *campaign) objectsLeft() error {
	var found []error
	for _, resource := range []schema.GroupVersionResource{
		claims,
		corev1.SchemeGroupVersion.WithResource("persistentvolumes"),
		v1alpha1.GroupVersion.WithResource("volumes"),
		v1alpha1.GroupVersion.WithResource("snapshots"),
		v1alpha1.GroupVersion.WithResource("moves"),
		v1alpha1.GroupVersion.WithResource("standbys"),
		volumeSnapshots, volumeSnapshots.GroupVersion().WithResource("volumesnapshotcontents"),
		groupSnapshots, groupSnapshots.GroupVersion().WithResource("volumegroupsnapshotcontents"),
	} {
		objects, err := c.Dynamic.Resource(resource).List(c.Ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, object := range objects.Items {
			found = append(found, fmt.Errorf("%w: %s %s", errObject, object.GetKind(), object.GetName()))
		}
	}
	return errors.Join(found...)
}

// backupsUnderWay leaves the finished ones, for restic to check.
func (c *campaign) backupsUnderWay() error {
	contents, err := c.Dynamic.Resource(v1alpha1.GroupVersion.WithResource("backupcontents")).List(c.Ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, content := range contents.Items {
		phase, _, _ := unstructured.NestedString(content.Object, "status", "phase")
		if phase != string(v1alpha1.BackupReady) && phase != string(v1alpha1.BackupFailed) {
			message, _, _ := unstructured.NestedString(content.Object, "status", "message")
			err = errors.Join(err, fmt.Errorf("%w: BackupContent %s is %s: %s", errObject, content.GetName(), phase, message))
		}
	}
	return err
}

func (c *campaign) reservationsLeft() error {
	var found []error
	for _, node := range nodes {
		for _, name := range pools {
			switch pool, err := c.Pools.Get(c.Ctx, v1alpha1.PoolName(node, name), metav1.GetOptions{}); {
			case err != nil:
				return err
			case !pool.Status.Online:
				found = append(found, fmt.Errorf("pool %s is offline: %s", pool.Name, pool.Status.Message))
			case !pool.Status.Allocated.IsZero():
				found = append(found, fmt.Errorf("%w: %s in %s", errReservation, &pool.Status.Allocated, pool.Name))
			}
		}
	}
	return errors.Join(found...)
}

func (c *campaign) filesLeft(node string) error {
	patterns := []string{
		"/var/lib/kubelet/plugins/stowage.dev/*/*",
		"/var/lib/kubelet/pods/*/volumes/kubernetes.io~csi/*/mount",
		"/var/lib/kubelet/plugins/kubernetes.io/csi/volumeDevices/publish/*/*",
	}
	for _, pool := range pools {
		patterns = append(patterns, poolPath(pool)+"/*", poolPath(pool)+"/*/*")
	}
	root := c.Sandbox.Path(node, "")
	if _, err := os.Stat(root); err != nil {
		return err
	}
	var found []error
	for _, pattern := range patterns {
		paths, err := filepath.Glob(root + pattern)
		found = append(found, err)
		for _, path := range paths {
			if !slices.Contains([]string{"stowage-pool.json", "copies", "lost+found"}, filepath.Base(path)) && !c.isGuard(path) {
				found = append(found, fmt.Errorf("%w: %s on %s", errFile, strings.TrimPrefix(path, root), node))
			}
		}
	}
	return errors.Join(found...)
}

func (c *campaign) isGuard(path string) bool {
	return filepath.Base(filepath.Dir(path)) == "unsaved" && c.ruins.guardedBy(path)
}

func (c *campaign) mountsLeft(node string) error {
	mounts, err := c.Sandbox.Mounts(node)
	found := []error{err}
	for _, m := range mounts {
		if strings.Contains(m.Mountpoint, "kubernetes.io~csi") || strings.Contains(m.Mountpoint, "/kubelet/plugins/") ||
			slices.ContainsFunc(pools, func(pool string) bool { return strings.HasPrefix(m.Mountpoint, poolPath(pool)+"/") }) {
			found = append(found, fmt.Errorf("%w: %s on %s", errMount, m.Mountpoint, node))
		}
	}
	return errors.Join(found...)
}

func (c *campaign) loopsLeft(node string) error {
	loops, err := c.Sandbox.LoopDevices(node)
	found := []error{err}
	for name, file := range loops {
		found = append(found, fmt.Errorf("%w: %s of %s on %s", errLoop, name, file, node))
	}
	return errors.Join(found...)
}
