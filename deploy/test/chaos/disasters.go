//go:build e2e

package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/deploy/test/chaos/internal/advice"
	"stowage.dev/stowage/deploy/test/internal/run"
	"stowage.dev/stowage/deploy/test/internal/sandbox"
	"stowage.dev/stowage/volume"
)

// ruins is what was on the disks that are lost, as the disks themselves had it.
type ruins struct{ poolIDs, claims, copies sync.Map }

func (r *ruins) isLost(poolID string) bool {
	_, found := r.poolIDs.Load(poolID)
	return found
}

// held reports whether a claim's live copy, or the one that was to follow it, was on such a disk.
func (r *ruins) held(claim advice.Claim) bool {
	_, found := r.claims.Load(claim)
	return found
}

// guardedBy reports whether a directory has a record of the very copy that such a disk had.
// The agent keeps the seal that a read-only pool could not take, since the disk may come back.
func (r *ruins) guardedBy(dir string) bool {
	var record volume.Record
	if readJSON(filepath.Join(dir, "record.json"), &record) != nil {
		return false
	}
	_, found := r.copies.Load(identity(record))
	return found
}

func identity(record volume.Record) string {
	return fmt.Sprint(record.Key, record.Created.UnixNano())
}

// add reads the pool in a directory.
func (r *ruins) add(dir string) error {
	var marker struct{ ID string }
	if err := readJSON(filepath.Join(dir, "stowage-pool.json"), &marker); err != nil {
		return err
	}
	r.poolIDs.Store(marker.ID, true)
	records, err := filepath.Glob(filepath.Join(dir, "copies/*/record.json"))
	for _, file := range records {
		var record volume.Record
		if readJSON(file, &record) != nil {
			continue
		}
		r.copies.Store(identity(record), true)
		if record.Kind == volume.KindVolume && (record.Role == volume.Active || record.Role == volume.Incoming) {
			r.claims.Store(advice.Claim{Namespace: record.Claim.Namespace, Name: record.Claim.Name}, true)
		}
	}
	return err
}

func readJSON[T any](path string, into *T) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(content, into)
}

// alone keeps other disasters away, until the tenants have checked their data after this one.
func (f fault) alone() (release func()) {
	f.locks.upheaval.Lock()
	return func() {
		defer f.locks.upheaval.Unlock()
		_ = until(f.ctx, "the tenants to settle", func() bool { return !slices.ContainsFunc(f.tenants, (*tenant).isUnsettled) })
	}
}

// beginDisaster drops whatever the tenants are in the middle of. They wait for its end.
func (f fault) beginDisaster() (end func()) {
	end = f.episodes.begin(disaster)
	for _, t := range f.tenants {
		t.interrupt()
	}
	return end
}

// destroyDisks cuts the node's power, and gives it blank disks for some pools and other paths.
func (f fault) destroyDisks(pools []string, paths ...string) error {
	f.aim(f.Node)
	for _, pool := range pools {
		paths = append(paths, poolPath(pool))
		if err := f.ruins.add(f.Sandbox.Path(f.Node, poolPath(pool))); err != nil {
			return err
		}
	}
	if err := f.powerOff(); err != nil {
		return err
	}
	f.struck()
	return f.Sandbox.ReplaceDisks(f.Ctx, f.Node, paths...)
}

// loseDisk brings the node back at once. The blank disk is taken when the operator has run `forget`.
func (f fault) loseDisk() error {
	defer f.alone()()
	release := sync.OnceFunc(f.locks.machine(f.Node))
	defer release()
	if err := f.destroyDisks([]string{f.Disk}); err != nil {
		return err
	}
	defer f.beginDisaster()()
	if err := f.powerOn(); err != nil {
		return err
	}
	release()
	return f.awaitNewPools(f.Disk)
}

// loseNode brings a blank machine of the same name when the operator has run `forget`.
func (f fault) loseNode() error {
	defer f.alone()()
	release := sync.OnceFunc(f.locks.machine(f.Node))
	defer release()
	if err := f.destroyDisks(pools, "/"); err != nil {
		return err
	}
	defer f.beginDisaster()()
	end := f.episodes.begin(lost(f.Node))
	err := run.Until(f.ctx, patience, "the node to be forgotten", f.removeNode)
	end()
	if err := errors.Join(err, f.powerOn()); err != nil {
		return err
	}
	release()
	return f.awaitNewPools(pools...)
}

// removeNode deletes the Node and its pods, as whoever knows that the machine is gone would.
// It fails while the node has a Pool.
func (f fault) removeNode() error {
	core := f.Kube.CoreV1()
	if err := deleted(core.Nodes().Delete(f.ctx, f.Node, metav1.DeleteOptions{})); err != nil {
		return err
	}
	stranded, err := core.Pods("").List(f.ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + f.Node})
	if err != nil {
		return err
	}
	for _, pod := range stranded.Items {
		force := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
		err = errors.Join(err, core.Pods(pod.Namespace).Delete(f.ctx, pod.Name, force))
	}
	left, listErr := f.Pools.List(f.ctx, metav1.ListOptions{FieldSelector: "spec.node=" + f.Node})
	if listErr == nil && len(left.Items) > 0 {
		listErr = fmt.Errorf("it still has the Pool %s", left.Items[0].Name)
	}
	return errors.Join(err, listErr)
}

func (f fault) awaitNewPools(names ...string) error {
	return run.Until(f.ctx, patience, "the blank disks to be taken", func() error {
		for _, name := range names {
			pool, err := f.Pools.Get(f.ctx, v1alpha1.PoolName(f.Node, name), metav1.GetOptions{})
			if err != nil {
				return err
			}
			if !pool.Status.Online || f.ruins.isLost(pool.Status.ID) {
				return fmt.Errorf("pool %s is not the new one: %s", pool.Name, pool.Status.Message)
			}
		}
		return nil
	})
}

// restoreEtcd saves it, lets the tenants go on, and then reboots the whole cluster with what was saved.
func (f fault) restoreEtcd() error {
	defer f.alone()()
	f.aim("")
	if err := f.Sandbox.SaveEtcd(f.Ctx); err != nil {
		return err
	}
	f.logf("fault", "round %d: etcd is saved", f.round)
	sleep(f.ctx, f.Lasts)
	for _, host := range append([]string{sandbox.Control}, nodes...) {
		defer f.locks.machine(host)()
	}
	defer f.beginDisaster()()
	f.struck()
	if err := f.Sandbox.RestoreEtcd(f.Ctx); err != nil {
		return err
	}
	return f.front.Reopen()
}
