package client

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Patcher patches one resource. Typed clients fit.
type Patcher[T metav1.Object] interface {
	Patch(ctx context.Context, name string, kind types.PatchType, patch []byte,
		options metav1.PatchOptions, subresources ...string) (T, error)
}

// SetStatus replaces the status of an object whose status has only one writer.
// Unlike an update, it does not conflict with a change to the spec; it fails if
// another object has taken the name.
func SetStatus[T metav1.Object, S any](ctx context.Context, resource Patcher[T], object T, status S) (T, error) {
	value, err := json.Marshal(status)
	if err != nil {
		return object, fmt.Errorf("encode the status of %s: %w", object.GetName(), err)
	}
	patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"add","path":"/status","value":%s}]`,
		object.GetUID(), value)
	written, err := resource.Patch(ctx, object.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil {
		return object, fmt.Errorf("write the status of %s: %w", object.GetName(), err)
	}
	return written, nil
}
