package cluster

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

// sharedMaps bounds how many different maps are remembered.
const sharedMaps = 1024

// A sharer lets cached objects share their equal maps of one entry, such as a size.
// Go gives each such map room for eight, which is a third of what a claim costs.
type sharer struct{ known *lru.Cache }

func newSharer() sharer { return sharer{lru.New(sharedMaps)} }

func (s sharer) claim(c *corev1.PersistentVolumeClaim) {
	s.size(&c.Spec.Resources.Requests)
	s.size(&c.Status.Capacity)
}

func (s sharer) persistentVolume(pv *corev1.PersistentVolume) {
	s.size(&pv.Spec.Capacity)
	s.annotations(&pv.Annotations)
}

func (s sharer) volume(v *v1alpha1.Volume) { s.annotations(&v.Annotations) }

func (s sharer) size(list *corev1.ResourceList) {
	if size, ok := (*list)[corev1.ResourceStorage]; ok && len(*list) == 1 {
		share(s, [2]string{"", size.String()}, list)
	}
}

func (s sharer) annotations(all *map[string]string) {
	if len(*all) != 1 {
		return
	}
	for key, value := range *all {
		share(s, [2]string{key, value}, all)
	}
}

func share[M corev1.ResourceList | map[string]string](s sharer, entry [2]string, own *M) {
	found, _ := s.known.Get(entry)
	if twin, ok := found.(M); ok {
		*own = twin
	} else {
		s.known.Add(entry, *own)
	}
}
