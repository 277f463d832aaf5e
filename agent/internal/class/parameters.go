// Package class turns a StorageClass and a claim into the storage that they ask
// for, and a Volume into its PersistentVolume.
package class

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/volume"
)

const (
	keyBackend    = "backend"
	keyPool       = "pool"
	keyFilesystem = "csi.storage.k8s.io/fstype"
	keyThin       = "thin"
	keyQuota      = "quota"

	defaultBackend = "image"

	// Granularity is what sizes are rounded up to.
	Granularity = 1 << 20
	// MaxSize is the largest size that can be asked for. Sums of many still fit in an int64.
	MaxSize = 1 << 56
)

// traits are what the controller must know of a backend, which runs only on nodes.
type traits struct {
	// keys are its own parameters.
	keys  []string
	block bool
}

var backends = map[string]traits{
	defaultBackend: {keys: []string{keyFilesystem, keyThin}, block: true},
	"directory":    {keys: []string{keyQuota}},
	"subvolume":    {},
}

// Parameters are those of a StorageClass, checked and with their defaults.
type Parameters struct {
	Backend    string
	Pool       string
	Filesystem string
	Thin       bool
	Quota      volume.Quota
}

// Parse checks a class's parameters. Its error names the one that is wrong.
func Parse(class *storagev1.StorageClass) (Parameters, error) {
	p, err := parse(class.Parameters)
	if err != nil {
		return p, fmt.Errorf("StorageClass %s: %w", class.Name, err)
	}
	return p, nil
}

func parse(given map[string]string) (Parameters, error) {
	p := Parameters{Backend: defaultBackend, Pool: v1alpha1.DefaultPool}
	if backend, set := given[keyBackend]; set {
		p.Backend = backend
	}
	if err := oneOf(keyBackend, p.Backend, slices.Sorted(maps.Keys(backends))...); err != nil {
		return p, err
	}
	known := append([]string{keyBackend, keyPool}, backends[p.Backend].keys...)
	if slices.Contains(known, keyQuota) {
		p.Quota = volume.QuotaRequired
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(known, key) {
			return p, fmt.Errorf("unknown parameter %q; backend %s takes %s", key, p.Backend, strings.Join(known, ", "))
		}
		if err := p.set(key, given[key]); err != nil {
			return p, err
		}
	}
	return p, nil
}

func (p *Parameters) set(key, value string) (err error) {
	switch key {
	case keyPool:
		p.Pool = value
	case keyFilesystem:
		p.Filesystem = value
		return oneOf(key, value, "xfs", "ext4")
	case keyQuota:
		p.Quota = volume.Quota(value)
		return oneOf(key, value, string(volume.QuotaRequired), string(volume.QuotaPreferred))
	case keyThin:
		if p.Thin, err = strconv.ParseBool(value); err != nil {
			return oneOf(key, value, "true", "false")
		}
	}
	return nil
}

func oneOf(key, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("parameter %s is %q; it must be one of %s", key, value, strings.Join(allowed, ", "))
}

// Suits returns nil if a pool can make volumes with these parameters, given room.
func (p Parameters) Suits(pool *v1alpha1.Pool) error {
	at := slices.IndexFunc(pool.Status.Backends, func(b v1alpha1.PoolBackend) bool { return b.Name == p.Backend })
	switch {
	case !pool.Status.Online:
		return fmt.Errorf("pool %q is offline; see 'stowage status'", pool.Spec.Name)
	case pool.Spec.Unschedulable:
		return fmt.Errorf("pool %q is drained; 'stowage undrain' reopens it", pool.Spec.Name)
	case at < 0:
		return fmt.Errorf("backend %s does not work in pool %q, which is on %s; choose another backend or pool",
			p.Backend, pool.Spec.Name, pool.Status.Filesystem)
	case p.Quota == volume.QuotaRequired && !pool.Status.Backends[at].Enforced:
		return fmt.Errorf("pool %q has no project quotas, so a directory's size cannot be enforced; "+
			"mount its disk with prjquota, or use a class with quota: preferred", pool.Spec.Name)
	}
	return nil
}

// Storage returns what a claim of this class asks for, or why it cannot be served.
func (p Parameters) Storage(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) (v1alpha1.Storage, error) {
	size, err := Size(claim)
	if err != nil {
		return v1alpha1.Storage{}, err
	}
	storage := v1alpha1.Storage{
		Backend: p.Backend, Size: size, VolumeMode: corev1.PersistentVolumeFilesystem,
		Filesystem: p.Filesystem, Thin: p.Thin, Quota: string(p.Quota),
		StorageClass: class.Name, AccessModes: claim.Spec.AccessModes, MountOptions: class.MountOptions,
		Claim: v1alpha1.ClaimReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
	}
	if mode := claim.Spec.VolumeMode; mode != nil && *mode == corev1.PersistentVolumeBlock {
		if !backends[p.Backend].block {
			return storage, fmt.Errorf("backend %s has no block volumes; use a class with backend %s", p.Backend, defaultBackend)
		}
		storage.VolumeMode, storage.Filesystem = *mode, ""
	}
	return storage, checkClaim(claim.Spec)
}

func checkClaim(spec corev1.PersistentVolumeClaimSpec) error {
	for _, mode := range spec.AccessModes {
		if mode != corev1.ReadWriteOnce && mode != corev1.ReadWriteOncePod {
			return fmt.Errorf("access mode %s is not served, because a volume lies on one node; "+
				"use ReadWriteOnce, which pods on that node can share", mode)
		}
	}
	if spec.Selector != nil {
		return errors.New("a claim with a selector is not provisioned; remove the selector")
	}
	if name := spec.VolumeAttributesClassName; name != nil && *name != "" {
		return errors.New("there are no volume attributes to set; remove volumeAttributesClassName")
	}
	return nil
}

// Size returns a claim's request, rounded up to Granularity.
func Size(claim *corev1.PersistentVolumeClaim) (resource.Quantity, error) {
	request := claim.Spec.Resources.Requests.Storage()
	if limit := resource.NewQuantity(MaxSize, resource.BinarySI); request.Cmp(*limit) > 0 {
		return *request, fmt.Errorf("the request of %s is over the limit of %s", request, limit)
	}
	units := (request.Value() + Granularity - 1) / Granularity
	return *resource.NewQuantity(max(units, 1)*Granularity, resource.BinarySI), nil
}
