package lease

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"strconv"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

type namespaces struct {
	typedcorev1.NamespaceInterface
	uid types.UID
}

func (n namespaces) Get(context.Context, string, metav1.GetOptions) (*corev1.Namespace, error) {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{UID: n.uid}}, nil
}

// configMaps has the API server's compare-and-swap, which client-go's fake lacks.
type configMaps struct {
	typedcorev1.ConfigMapInterface
	mu      sync.Mutex
	data    map[string]string
	version int
}

func (c *configMaps) Get(context.Context, string, metav1.GetOptions) (*corev1.ConfigMap, error) {
	// Yielding between a read and its write makes the races happen.
	defer runtime.Gosched()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.version == 0 {
		return nil, apierrors.NewNotFound(corev1.Resource("configmaps"), ConfigMapName)
	}
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: strconv.Itoa(c.version)}, Data: maps.Clone(c.data)}, nil
}

func (c *configMaps) Create(_ context.Context, m *corev1.ConfigMap, _ metav1.CreateOptions) (*corev1.ConfigMap, error) {
	return m, c.swap("0", m, apierrors.NewAlreadyExists(corev1.Resource("configmaps"), ConfigMapName))
}

func (c *configMaps) Update(_ context.Context, m *corev1.ConfigMap, _ metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	return m, c.swap(m.ResourceVersion, m, apierrors.NewConflict(corev1.Resource("configmaps"), ConfigMapName, errors.New("stale")))
}

func (c *configMaps) swap(version string, m *corev1.ConfigMap, stale error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if version != strconv.Itoa(c.version) {
		return stale
	}
	c.data, c.version = maps.Clone(m.Data), c.version+1
	return nil
}

func holder(t *testing.T, cluster types.UID, ids *configMaps, namespace string) string {
	name, err := Holders{Namespaces: namespaces{uid: cluster}, ConfigMaps: ids}.For(t.Context(), namespace)
	if err != nil {
		t.Error(err)
	}
	return name
}

func TestRacersAgreeOnOneIDForEachNamespace(t *testing.T) {
	const count = 5
	ids, got := &configMaps{}, make([]string, 10*count)
	var racers sync.WaitGroup
	for i := range got {
		racers.Go(func() { got[i] = holder(t, "cluster", ids, fmt.Sprint("ns", i%count)) })
	}
	racers.Wait()
	distinct := map[string]bool{}
	for i, name := range got {
		distinct[name] = true
		if want := "cluster." + ids.data[fmt.Sprint("ns", i%count)]; name != want {
			t.Errorf("racer %d got %s, want %s", i, name, want)
		}
	}
	if len(distinct) != count {
		t.Errorf("%d holders for %d namespaces", len(distinct), count)
	}
}

func TestRestoreAndRotationMakeAnotherHolder(t *testing.T) {
	ids := &configMaps{}
	original := holder(t, "first", ids, "ns")
	if holder(t, "second", ids, "ns") == original {
		t.Error("a restored ConfigMap made the same holder")
	}
	ids.data = nil
	if holder(t, "first", ids, "ns") == original {
		t.Error("the holder survived the rotation")
	}
}
