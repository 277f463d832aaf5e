package claims

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/pager"
)

// List returns the claims that match a selector, in one namespace or, if that is
// empty, in all. It reads them 500 at a time, and starts over if the API server
// drops the listing before its end.
func List(ctx context.Context, client typedcorev1.PersistentVolumeClaimsGetter, namespace string, selector labels.Selector,
) ([]*corev1.PersistentVolumeClaim, error) {
	// labels.Nothing() prints as the empty string, which would select everything.
	if _, selectable := selector.Requirements(); !selectable {
		return nil, nil
	}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.PersistentVolumeClaims(namespace).List(ctx, options)
	})
	list, _, err := pages.List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, fmt.Errorf("list claims: %w", err)
	}
	var found []*corev1.PersistentVolumeClaim
	err = meta.EachListItem(list, func(item runtime.Object) error {
		if claim, ok := item.(*corev1.PersistentVolumeClaim); ok {
			found = append(found, claim)
		}
		return nil
	})
	return found, err
}
