package lease

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// ConfigMapName is the ConfigMap that maps each namespace to its random ID.
const ConfigMapName = "stowage-namespace-ids"

// Holders names the holders of one cluster.
type Holders struct {
	Namespaces typedcorev1.NamespaceInterface
	// ConfigMaps are those of Stowage's own namespace.
	ConfigMaps typedcorev1.ConfigMapInterface
}

// For returns the holder for a namespace: the UID of kube-system, which a restore
// into another cluster does not carry over, and the namespace's ID. Nothing is
// cached, so that deleting the ConfigMap changes every holder at once.
func (h Holders) For(ctx context.Context, namespace string) (string, error) {
	cluster, err := h.Namespaces.Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("read the cluster's identity: %w", err)
	}
	// Each lost race is another caller's progress, so this ends.
	for {
		id, err := h.ensureID(ctx, namespace)
		if err == nil {
			return string(cluster.UID) + "." + id, nil
		}
		if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			return "", fmt.Errorf("find the ID of namespace %s in ConfigMap %s: %w", namespace, ConfigMapName, err)
		}
	}
}

func (h Holders) ensureID(ctx context.Context, namespace string) (string, error) {
	fresh := strings.ToLower(rand.Text())
	ids, err := h.ConfigMaps.Get(ctx, ConfigMapName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = h.ConfigMaps.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: ConfigMapName},
			Data:       map[string]string{namespace: fresh},
		}, metav1.CreateOptions{})
		return fresh, err
	}
	if err != nil {
		return "", err
	}
	if id := strings.TrimSpace(ids.Data[namespace]); id != "" {
		return id, nil
	}
	if ids.Data == nil {
		ids.Data = map[string]string{}
	}
	ids.Data[namespace] = fresh
	_, err = h.ConfigMaps.Update(ctx, ids, metav1.UpdateOptions{})
	return fresh, err
}
