package client

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

// List reads a resource page by page, and appends its items to into.
func List[T metav1.Object, L runtime.Object](ctx context.Context, what string,
	list func(context.Context, metav1.ListOptions) (L, error), options metav1.ListOptions, into *[]T,
) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	all, _, err := pages.List(ctx, options)
	if err != nil {
		return fmt.Errorf("list %s: %w", what, err)
	}
	return meta.EachListItem(all, func(object runtime.Object) error {
		item, ok := object.(T)
		if !ok {
			return fmt.Errorf("list %s: got a %T", what, object)
		}
		item.SetManagedFields(nil)
		*into = append(*into, item)
		return nil
	})
}
